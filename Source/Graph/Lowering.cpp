#include "Graph/Lowering.h"

#include "Graph/PrimitiveFunction.h"

#include <algorithm>
#include <utility>

namespace lockstep
{
namespace
{
using Source = Executable::Input::Source;
using Moment = Executable::Moment;

// A free dimension of a user function's output is that of the first operand which has it free too.
ir::Type UserOutputType(const CNTK::Function& function, const Variable& output, const std::vector<ir::Type>& types)
{
    const std::vector<Variable> operands = function.Inputs();
    NDShape shape = output.Shape();
    size_t layout = ir::NoLayout;
    for (size_t i = operands.size(); i-- > 0;)
    {
        const NDShape& declared = operands[i].Shape();
        for (size_t axis = 0; axis < std::min(shape.Rank(), declared.Rank()); ++axis)
            if (output.Shape()[axis] == NDShape::FreeDimension && declared[axis] == NDShape::FreeDimension)
                shape[axis] = ShapeOf(types[i].dims)[axis];
        if (operands[i].DynamicAxes() == output.DynamicAxes())
            layout = types[i].layout;
    }
    if (shape.HasUnboundDimension() || shape.IsUnknown() || (layout == ir::NoLayout && !output.DynamicAxes().empty()))
        ThrowNotSupportedYet(fmt::format("an output whose size does not follow from the operands', such as {} of {},",
                                         Describe(output), ToUtf8(function.OpName())));
    ByteSize(output.GetDataType(), shape);
    return {output.GetDataType(), DimsOf(shape), layout};
}

class Lowering final : public LoweringContext
{
public:
    Lowering(Executable& executable, const Sizes& sizes) : m_executable(executable), m_sizes(sizes) {}

    compiler::Program Run() &&
    {
        const Request& request = m_executable.request;
        LowerFunctionsOf(request.Variables());
        const auto original = [&](const Variable& variable) {
            const ir::Expr value = variable.IsOutput() ? ValueOf(variable) : Leaf(variable);
            m_executable.types[variable] = value.GetType();
            return value;
        };
        const auto total = [&](const Variable& variable) {
            return SumTo(original(variable), original(variable).GetType().Scalar());
        };

        for (const Variable& variable : request.counted)
            original(variable);
        for (const Variable& variable : request.sums)
            m_program.outputs.push_back(Converted(total(variable), DataType::Double).id);
        for (const Variable& variable : request.outputs)
            m_program.outputs.push_back(original(variable).id);
        for (const auto& [target, value, moment] : m_stores)
        {
            // A copy, because the value may be another target's memory.
            m_executable.stores.push_back({target, m_program.outputs.size(), moment});
            m_program.outputs.push_back(ir::Map(ElementOp::Copy, {value}).id);
        }
        for (const Variable& variable : request.leaves)
            m_program.leaves.push_back(original(variable).id);
        for (const Variable& variable : request.roots)
        {
            m_program.roots.push_back(original(variable).id);
            m_program.seeds.push_back(AddInput(Source::RootGradient, variable, original(variable).GetType()).id);
        }
        if (request.mode == Request::Mode::Training)
        {
            m_program.roots.push_back(total(request.sums.front()).id);
            m_program.seeds.push_back(Number(original(request.sums.front()), 1).id);
        }
        m_program.inputCount = m_executable.inputs.size();
        return std::move(m_program);
    }

    ir::Expr Positions(size_t layout) override
    {
        if (!m_positions.contains(layout))
            m_positions.emplace(layout, AddInput(Source::Positions, {}, {DataType::Double, {}, layout}));
        return m_positions.at(layout);
    }

    void Update(const Variable& target, ir::Expr value) override
    {
        const PendingStore& store = AddStore(target, value, Moment::AfterForward);
        m_updated.insert_or_assign(store.target, store.value);
    }

    void AssignLater(const Variable& target, ir::Expr value) override { AddStore(target, value, Moment::AfterPass); }
    size_t RowCount(size_t layout) override { return m_executable.layouts.at(layout).fixedRows; }
    size_t BatchLayout(size_t rows) override { return LayoutIndex({{Axis::DefaultBatchAxis()}, rows}); }

private:
    // The graph itself, or the body of one block.
    struct Scope
    {
        Scope* outer = nullptr;
        VariableMap arguments;
        std::unordered_map<Variable, ir::Expr> outputs;
    };

    struct PendingStore
    {
        Variable target;
        ir::Expr value;
        Moment moment;
    };

    // Follows placeholders out of blocks.
    std::pair<Variable, Scope*> Resolve(Variable variable) const
    {
        Scope* scope = m_scope;
        for (; variable.IsPlaceholder(); scope = scope->outer)
        {
            if (!scope->arguments.contains(variable))
                ThrowInvalidArgument("the graph cannot run until {} is replaced", Describe(variable));
            variable = scope->arguments.at(variable);
        }
        return {variable, scope};
    }

    ir::Expr ValueOf(const Variable& operand)
    {
        const auto [variable, scope] = Resolve(operand);
        if (variable.IsOutput())
            return scope->outputs.at(variable);
        return m_updated.contains(variable) ? m_updated.at(variable) : Leaf(variable);
    }

    ir::Expr Leaf(const Variable& leaf)
    {
        if (m_leaves.contains(leaf))
            return m_leaves.at(leaf);
        const NDShape& shape = m_sizes.shapes.contains(leaf) ? m_sizes.shapes.at(leaf) : leaf.Shape();
        if (shape.HasUnboundDimension() || shape.IsUnknown() || leaf.GetDataType() == DataType::Unknown)
            ThrowInvalidArgument("the shape or type of {} cannot be inferred from its uses: give it in full",
                                 Describe(leaf));
        ByteSize(leaf.GetDataType(), shape);
        const std::vector<Axis>& axes = leaf.DynamicAxes();
        const size_t layout = axes.empty() ? ir::NoLayout : LayoutIndex({axes, m_sizes.RowsAlong(axes)});
        const Source source = leaf.IsInput() ? Source::Argument : Source::StoredValue;
        return m_leaves[leaf] = AddInput(source, leaf, {leaf.GetDataType(), DimsOf(shape), layout});
    }

    ir::Expr AddInput(Source source, const Variable& variable, const ir::Type& type)
    {
        m_executable.inputs.push_back({source, variable, type, ShapeOf(type.dims)});
        return m_program.graph.Add({ir::Input{m_executable.inputs.size() - 1}, {}, type});
    }

    size_t LayoutIndex(const Executable::Layout& layout)
    {
        std::vector<Executable::Layout>& layouts = m_executable.layouts;
        const auto index = static_cast<size_t>(std::ranges::find(layouts, layout) - layouts.begin());
        if (index == layouts.size())
            layouts.push_back(layout);
        return index;
    }

    const PendingStore& AddStore(const Variable& operand, ir::Expr value, Moment moment)
    {
        const Variable target = Resolve(operand).first;
        if (!IsStored(target) || value.GetType().HasRows())
            ThrowInvalidArgument("{} cannot take a new value: it must be a parameter or a constant", Describe(target));
        const ir::Type type = Leaf(target).GetType();
        return m_stores.emplace_back(
            PendingStore{target, Reshaped(Converted(Detached(value), type.element), type.dims), moment});
    }

    void LowerFunctionsOf(const std::vector<Variable>& roots)
    {
        for (const FunctionPtr& function : FunctionsOf(roots))
        {
            const std::vector<ir::Expr> values = function->IsBlock()         ? LowerBlock(*function)
                                                 : IsUserFunction(*function) ? LowerCall(function)
                                                                             : LowerOperator(*function);
            for (size_t i = 0; i < values.size(); ++i)
                m_scope->outputs.emplace(Access::Outputs(*function)[i], values[i]);
        }
    }

    std::vector<ir::Expr> LowerBlock(const CNTK::Function& block)
    {
        const auto mapping = block.BlockArgumentsMapping();
        Scope inside{m_scope, {mapping.begin(), mapping.end()}, {}};
        m_scope = &inside;
        const std::vector<Variable> outputs = block.BlockRoot()->Outputs();
        LowerFunctionsOf(outputs);
        std::vector<ir::Expr> values(outputs.size());
        std::ranges::transform(outputs, values.begin(), [&](const Variable& output) { return ValueOf(output); });
        m_scope = inside.outer;
        return values;
    }

    std::vector<ir::Expr> LowerCall(const FunctionPtr& function)
    {
        Executable::Call call{function, {}, {}};
        std::vector<ir::Expr> operands;
        std::unordered_set<Variable>
            seen; // Backward gives one gradient for a variable, however often it is an operand.
        for (const Variable& operand : function->Inputs())
        {
            const ir::Expr value = ValueOf(operand);
            operands.push_back(operand.NeedsGradient() && seen.insert(operand).second ? value : Detached(value));
            call.operands.push_back(value.GetType());
        }
        const std::vector<Variable>& outputs = Access::Outputs(*function);
        for (const Variable& output : outputs)
            call.outputs.push_back(UserOutputType(*function, output, call.operands));

        std::vector<ir::Expr> values = Called(m_executable.calls.size(), m_program.graph, operands, call.outputs);
        m_executable.calls.push_back(std::move(call));
        for (size_t i = 0; i < values.size(); ++i)
            if (!outputs[i].NeedsGradient())
                values[i] = Detached(values[i]);
        return values;
    }

    std::vector<ir::Expr> LowerOperator(const CNTK::Function& function)
    {
        const auto& primitive = static_cast<const PrimitiveFunction&>(function);
        std::vector<NDShape> shapes;
        const OpUse use = primitive.Use(shapes);
        size_t layout = ir::NoLayout;
        for (const Variable& operand : use.operands)
        {
            const ir::Type& type = ValueOf(operand).GetType();
            shapes.push_back(ShapeOf(type.dims));
            if (type.HasRows() && layout != ir::NoLayout && type.layout != layout)
                use.Refuse(
                    fmt::format("one has a batch of {} and another of {}", RowCount(layout), RowCount(type.layout)));
            layout = std::min(layout, type.layout);
        }
        NDShape shape = primitive.GetOperator().outputShape(use);
        if (primitive.GetOperator().fixesBatchSize && shape.HasFreeDimension())
            shape[shape.Rank() - 1] = RowCount(layout);
        if (shape.HasUnboundDimension())
            use.Refuse(fmt::format("the result's shape, {}, does not follow from the data", Describe(shape)));

        std::vector<ir::Expr> values;
        for (const Variable& output : Access::Outputs(function))
        {
            ByteSize(DataType::Double, shape); // Not its own type: a cast may pass through Float16.
            ir::Type type{output.GetDataType(), DimsOf(shape), output.DynamicAxes().empty() ? ir::NoLayout : layout};
            Lowered lowered{use,
                            m_program.graph,
                            *this,
                            {},
                            type,
                            values.size(),
                            m_executable.request.mode != Request::Mode::Inference};
            for (const Variable& operand : use.operands)
                lowered.inputs.push_back(Converted(ValueOf(operand), type.element));
            const ir::Expr value = primitive.GetOperator().lower(lowered);
            type.layout = std::min(type.layout, value.GetType().layout);
            values.push_back(
                Broadcast(value.GetType().RowSize() == type.RowSize() ? Reshaped(value, type.dims) : value, type));
        }
        return values;
    }

    Executable& m_executable;
    const Sizes& m_sizes;
    compiler::Program m_program;
    Scope m_outermost;
    Scope* m_scope = &m_outermost;
    std::unordered_map<Variable, ir::Expr> m_leaves;
    std::unordered_map<Variable, ir::Expr> m_updated;
    std::vector<PendingStore> m_stores;
    std::map<size_t, ir::Expr> m_positions;
};
} // namespace

compiler::Program Lower(Executable& executable, const Sizes& sizes)
{
    return Lowering(executable, sizes).Run();
}
} // namespace lockstep
