#include "Onnx/Export/Translator.h"

#include "Ops/Rules.h"

#include <algorithm>

namespace lockstep::onnx_export
{
namespace
{
const Translations& AllTranslations()
{
    static const Translations all = [] {
        Translations merged;
        for (Translations some : {ShapeTranslations(), MathTranslations(), ImageTranslations(), SequenceTranslations()})
            merged.merge(some);
        return merged;
    }();
    return all;
}
} // namespace

void Unexportable(std::string_view reason)
{
    ThrowInvalidArgument("{}", reason);
}

Translator::Translator(Builder& builder, const std::vector<Variable>& outputs,
                       const std::vector<std::pair<Variable, Value>>& inputs)
    : m_builder(builder), m_outputs(outputs), m_flat(outputs), m_leaves(inputs.begin(), inputs.end())
{
    for (const auto& [argument, value] : inputs)
        m_arguments.push_back(argument);
}

Values Translator::Run()
{
    for (const Component& component : Plan())
    {
        const size_t node = component.members.front();
        if (component.isCycle)
            TranslateLoop(component.members);
        else if (m_tasks[node].isNeeded)
            About(node, [&] { m_tasks[node].outputs = Translate(node, OperandsOf(m_tasks[node].pattern)); });
    }
    Values outputs;
    for (const Variable& output : m_outputs)
        outputs.push_back(ValueOf(m_flat.Find(output)));
    return outputs;
}

// Finds the nodes that the outputs need, given the patterns, and returns all nodes in an order in which they can be
// translated.
std::vector<Component> Translator::Plan()
{
    for (const Component& component : m_flat.Order())
        m_tasks.resize(m_tasks.size() + component.members.size());
    for (const Component& component : m_flat.Order())
        for (const size_t member : component.members)
        {
            m_tasks[member].component = &component;
            m_tasks[member].pattern.operands = m_flat[member].operands;
        }

    std::vector<size_t> open;
    const auto need = [&](size_t node, size_t user) {
        m_tasks[node].users.push_back(user);
        if (!std::exchange(m_tasks[node].isNeeded, true))
            open.push_back(node);
    };
    for (const Variable& output : m_outputs)
        if (const size_t node = m_flat.Find(output).node; node != FlatGraph::NoNode)
            need(node, FlatGraph::NoNode);
    Edges uses(m_tasks.size());
    Edges usesAtOnce(m_tasks.size());
    while (!open.empty())
    {
        const size_t node = open.back();
        open.pop_back();
        About(node, [&] { PlanNode(node); });
        const std::vector<Source>& operands = m_tasks[node].pattern.operands;
        for (size_t i = 0; i < operands.size(); ++i)
        {
            if (operands[i].node == FlatGraph::NoNode)
                continue;
            need(operands[i].node, node);
            uses[node].push_back(operands[i].node);
            if (i != 0 || !HasProperty(m_flat[node].function, &Operator::isDelay))
                usesAtOnce[node].push_back(operands[i].node);
        }
    }
    std::vector<Component> order = ComponentsOf(uses);
    SortMembers(order, ComponentsOf(usesAtOnce));
    return order;
}

void Translator::PlanNode(size_t node)
{
    Task& task = m_tasks[node];
    const FunctionPtr& function = m_flat[node].function;
    if (!function->IsBlock() && !dynamic_cast<const PrimitiveFunction*>(function.get()))
        Unexportable("it is a user-defined function, whose code only your program has");
    if (function->Outputs().front().Shape().IsUnknown())
        return;
    if (std::optional<Pattern> pattern = FindPattern(TermOf(node), task.component->isCycle))
        task.pattern = std::move(*pattern);

    // A broadcast over the steps of a recurrent value needs only their number, which a sequence from outside the loop
    // has too. The broadcast is then no part of the loop.
    if (!task.component->isCycle || !IsOperator(function, L"ReconcileDynamicAxis"))
        return;
    Source& like = task.pattern.operands.back();
    if (like.node != FlatGraph::NoNode && m_tasks[like.node].component == task.component)
        like = EnteringSequence(task.component->members, like.variable).value_or(like);
}

Term Translator::TermOf(size_t node)
{
    m_numbers.clear();
    return {m_flat, {m_flat[node].function->Outputs().front(), node}, m_numbers};
}

bool Translator::IsAvailable(const Source& source) const
{
    return source.node == FlatGraph::NoNode || !m_tasks[source.node].outputs.empty();
}

Value Translator::ValueOf(const Source& source)
{
    if (source.node != FlatGraph::NoNode)
        return m_tasks[source.node].outputs.at(source.output);
    const Variable& leaf = source.variable;
    if (const auto known = m_leaves.find(leaf); known != m_leaves.end())
        return known->second;
    if (!IsStored(leaf) || !IsKnown(leaf.Shape()))
        ThrowInvalidArgument("the shape of {} is not known: give it in full", Describe(leaf));

    const NDArrayViewPtr view = leaf.GetValue();
    Value value{&m_builder, Tensor::Absent, ElementOf(leaf.GetDataType()), DimsFrom(leaf.Shape())};
    if (leaf.Shape().TotalSize() == 1)
        ReadElements(*view, 0, 1, DataType::Double, &value.number.emplace());
    value.tensor = value.dims.empty()
                       ? m_builder.Scalar(value.element, value.number.value_or(0))
                       : m_builder.Weights(NameOrUid(leaf), {value.element, value.dims, "", view, leaf.IsParameter()});
    return m_leaves[leaf] = value;
}

Values Translator::OperandsOf(const Pattern& pattern)
{
    Values operands;
    for (const Source& source : pattern.operands)
        operands.push_back(ValueOf(source));
    return operands;
}

Values Translator::Translate(size_t node, Values operands)
{
    const FunctionPtr& function = m_flat[node].function;
    const Element element = ElementOf(function->Outputs().front().GetDataType());
    for (Value& operand : operands)
        operand = Cast(operand, element);
    if (const Pattern& pattern = m_tasks[node].pattern; pattern.translate)
        return {pattern.translate(operands)};
    if (function->IsBlock())
        return {ThroughShortcut(*function, operands.front())};
    return TranslateOperator(static_cast<const PrimitiveFunction&>(*function), std::move(operands));
}

Values Translator::TranslateOperator(const PrimitiveFunction& function, Values operands)
{
    const Operator& op = function.GetOperator();
    const LayoutPtr layout = CommonLayoutOf(operands);
    std::vector<NDShape> shapes;
    for (Value& operand : operands)
    {
        shapes.push_back(ShapeFrom(operand.dims));
        if (operand.layout && !op.mixesAxes)
            operand = Along(operand, layout);
    }
    Use use{function.Use(shapes), function, m_builder, std::move(operands), {}, 0};
    use.dims = DimsFrom(op.outputShape(use));

    const auto translation = AllTranslations().find(op.name);
    Values results;
    for (const Variable& output : function.Outputs())
    {
        use.output = results.size();
        if (use.output != 0)
            use.dims.resize(std::min(use.dims.size(), output.Shape().Rank()));
        Value result = translation != AllTranslations().end()
                           ? translation->second(use)
                           : ThroughLowering(m_builder, function, use.inputs, op.outputShape == BroadcastShape,
                                             op.lower, use.dims);
        if (result.Rank() != std::ssize(use.dims))
            ThrowLogicError("its translation has {} axes and not {}", result.Rank(), use.dims.size());
        result.dims = use.dims;
        if (!op.mixesAxes && (output.HasSequenceAxis() ? !IsSequence(result.layout) : !result.layout) &&
            !output.DynamicAxes().empty())
            result = Along(result, layout);
        results.push_back(std::move(result));
    }
    return results;
}

// Names the tensors that `action` makes, and any error that it throws, after the node.
void Translator::About(size_t node, const std::function<void()>& action)
{
    m_builder.SetLabel(NameOrUid(*m_flat.PathOf(node).back()));
    try
    {
        action();
    }
    catch (const std::logic_error& error)
    {
        ThrowInvalidArgument("cannot export {} to ONNX: {}", m_flat.NameOf(node), error.what());
    }
}
} // namespace lockstep::onnx_export
