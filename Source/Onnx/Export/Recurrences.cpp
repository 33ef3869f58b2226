// A recurrence becomes ONNX's Scan, with a state for each delay. The Scan runs over all the padded steps, and a delay
// takes its initial state wherever the step that it wants is not a part of the sequence.
#include "Execution/Lowering/Lowerer.h"
#include "Onnx/Export/Translator.h"
#include "Ops/Rules.h"

#include <algorithm>
#include <set>

namespace lockstep::onnx_export
{
namespace
{
bool IsDelay(const FlatGraph::Node& node)
{
    return HasProperty(node.function, &Operator::isDelay);
}

// Whether the node computes each step from the same step of its operands.
bool WorksOnOneStep(const FlatGraph::Node& node)
{
    const FunctionPtr& function = node.function;
    return function->Outputs().front().HasSequenceAxis() && !IsOperator(function, L"Where") &&
           !IsOperator(function, L"OptimizedRNNStack") &&
           (!HasProperty(function, &Operator::mixesAxes) || IsOperator(function, L"ReconcileDynamicAxis"));
}
} // namespace

// Finds a sequence with the dynamic axes of `like` that the loop reads, or else such an argument.
std::optional<FlatGraph::Value> Translator::EnteringSequence(const std::vector<size_t>& loop,
                                                             const Variable& like) const
{
    const std::set members(loop.begin(), loop.end());
    for (const size_t member : loop)
        for (const Source& operand : m_tasks[member].pattern.operands)
            if (!members.contains(operand.node) && operand.variable.DynamicAxes() == like.DynamicAxes())
                return operand;
    for (const Variable& argument : m_arguments)
        if (argument.DynamicAxes() == like.DynamicAxes())
            return Source{argument};
    return std::nullopt;
}

// `results` are the members that something outside the loop reads.
bool Translator::TranslateCell(const std::vector<size_t>& loop, const std::vector<size_t>& results)
{
    const auto withoutAliases = [&](size_t node) {
        while (node != FlatGraph::NoNode && IsOperator(m_flat[node].function, L"NoOp"))
            node = m_flat[node].operands.front().node;
        return node;
    };
    for (const size_t member : loop)
    {
        const std::optional<Pattern> cell = IsDelay(m_flat[member]) ? FindCell(TermOf(member)) : std::nullopt;
        const auto isOutput = [&](size_t node) {
            return withoutAliases(node) == withoutAliases(m_flat[member].operands.front().node);
        };
        if (!cell || !std::ranges::all_of(results, isOutput) ||
            !std::ranges::all_of(cell->operands, [&](const Source& operand) { return IsAvailable(operand); }))
            continue;
        About(results.front(), [&] {
            Values operands = OperandsOf(*cell);
            for (Value& operand : operands)
                operand = Cast(operand, Element::Float);
            const Value output = cell->translate(operands);
            for (const size_t result : results)
                m_tasks[result].outputs = {output};
        });
        return true;
    }
    return false;
}

// Returns zeros of the shape of a delay's operand. To see where a free dimension of that comes from, each free
// dimension that enters the loop is given a telltale size in turn.
Value Translator::ZeroState(size_t delay, Element element)
{
    constexpr size_t telltale = 1 << 20;
    const Source& state = m_flat[delay].operands.front();
    const Value zero = Number({&m_builder, Tensor::Absent, element}, 0);
    Value zeros = Broadcast(zero, DimsFrom(state.variable.Shape()));
    if (IsKnown(state.variable.Shape()))
        return zeros;

    const Component& loop = *m_tasks[delay].component;
    const auto trace = [&](const Source& source, int64_t axis) {
        const Value entering = ValueOf(source);
        const NDShape shape = ShapeInLoop(m_flat, loop, state, [&](const Source& other) {
            Ints dims = DimsFrom(other.variable.Shape());
            if (other.variable == source.variable)
                dims.at(static_cast<size_t>(axis)) = telltale;
            return ShapeFrom(dims);
        });
        const Ints dims = DimsFrom(shape);
        Tensors sizes;
        for (size_t i = 0; i < dims.size(); ++i)
        {
            if (dims[i] != 1 && dims[i] != telltale && dims[i] != DimsFrom(state.variable.Shape()).at(i))
                Unexportable("the free size of its state is not simply that of a value from outside the loop");
            sizes.push_back(dims[i] == telltale ? SizesOf(entering, axis, axis + 1) : m_builder.Vector({1}));
        }
        zeros = zeros.Apply("Expand", {m_builder.Joined(sizes)}, {}, DimsFrom(state.variable.Shape()));
    };
    for (const size_t member : loop.members)
        for (const Source& source : m_flat[member].operands)
        {
            const bool enters = source.node == FlatGraph::NoNode || m_tasks[source.node].component != &loop;
            const Ints dims = enters && IsAvailable(source) ? DimsFrom(source.variable.Shape()) : Ints();
            for (size_t axis = 0; axis < dims.size(); ++axis)
                if (dims[axis] == Free)
                    trace(source, static_cast<int64_t>(axis));
        }
    return zeros;
}

Translator::Feedback Translator::OpenDelay(size_t delay, const LayoutPtr& layout, Scan& scan)
{
    const FlatGraph::Node& node = m_flat[delay];
    const int64_t offset = OffsetOf(*node.function);
    const int64_t steps = std::abs(offset);
    const Element element = ElementOf(node.function->Output().GetDataType());
    const Value initial = InitialStates(Cast(ValueOf(node.operands.back()), element), layout, offset);

    // Going forward, all sequences begin together, so an initial state that is the same at all steps needs no mask.
    Value start = ZeroState(delay, element);
    const bool startsInitialized =
        offset > 0 && !initial.HasSteps() && node.function->Output().Shape() == node.operands.front().variable.Shape();
    if (startsInitialized)
        start = start + initial;
    if (steps != 1)
        start = Broadcast(Unsqueezed(start, 0), Chained({steps}, start.dims));
    const Value history = scan.AddState(start);

    Value previous = steps == 1 ? history : Squeezed(Sliced(history, 0, 0, 1, 1, 1), {0});
    if (!startsInitialized)
    {
        const Value present = StepsOf(m_builder, layout);
        const Value exists = HasStep(present - Number(present, static_cast<double>(offset)), layout);
        previous = Choose(scan.AtStep(exists), previous, scan.AtStep(initial));
    }
    m_tasks[delay].outputs = {previous};
    return {delay, history};
}

void Translator::TranslateLoop(const std::vector<size_t>& loop)
{
    const std::set members(loop.begin(), loop.end());
    std::vector<size_t> results;
    for (const size_t member : loop)
        if (!std::ranges::all_of(m_tasks[member].users, [&](size_t user) { return members.contains(user); }))
            results.push_back(member);
    if (TranslateCell(loop, results))
        return;

    const size_t firstDelay = *std::ranges::find_if(loop, [&](size_t member) { return IsDelay(m_flat[member]); });
    const bool isBackward = OffsetOf(*m_flat[firstDelay].function) < 0;
    LayoutPtr layout;
    About(firstDelay, [&] {
        const std::optional<Source> sequence = EnteringSequence(loop, m_flat[firstDelay].function->Output());
        if (!sequence)
            Unexportable("its recurrence reads no sequence, so it has no lengths");
        layout = ValueOf(*sequence).layout;
    });

    Scan scan(m_builder, layout, isBackward);
    std::vector<Feedback> feedbacks;
    for (const size_t member : loop)
        About(member, [&] {
            const FlatGraph::Node& node = m_flat[member];
            if (IsDelay(node) && (OffsetOf(*node.function) < 0) != isBackward)
                Unexportable("its recurrence goes in both directions");
            if (IsDelay(node) ? members.contains(node.operands.back().node) : !WorksOnOneStep(node))
                Unexportable("it needs whole sequences, so it must be outside the recurrence");
            if (IsDelay(node))
                return feedbacks.push_back(OpenDelay(member, layout, scan));
            Values operands = OperandsOf(m_tasks[member].pattern);
            for (Value& operand : operands)
                operand = scan.AtStep(operand);
            m_tasks[member].outputs = Translate(member, std::move(operands));
        });

    Values nextStates;
    for (const auto& [delay, history] : feedbacks)
    {
        const Value next = Spread(Cast(ValueOf(m_flat[delay].operands.front()), history.element), Lead::Batch);
        nextStates.push_back(std::abs(OffsetOf(*m_flat[delay].function)) == 1
                                 ? next
                                 : Concatenated({Sliced(history, 0, 1, End, 1, Free), Unsqueezed(next, 0)}, 0));
    }
    Values steps;
    for (const size_t result : results)
        steps.insert(steps.end(), m_tasks[result].outputs.begin(), m_tasks[result].outputs.end());
    const Values sequences = scan.Close(nextStates, steps);
    for (const size_t member : loop)
        m_tasks[member].outputs.clear();
    auto sequence = sequences.begin();
    for (const size_t result : results)
        while (m_tasks[result].outputs.size() < m_flat[result].function->Outputs().size())
            m_tasks[result].outputs.push_back(*sequence++);
}
} // namespace lockstep::onnx_export
