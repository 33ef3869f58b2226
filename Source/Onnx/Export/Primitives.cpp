// Exports an operator by lowering it alone, and translating the few primitives of the IR that result. That serves the
// elementwise operators, the losses and the patterns, whose logic is thus written only once.
#include "Graph/BlockFunction.h"
#include "Graph/LayoutContext.h"
#include "Onnx/Export/Operators.h"

#include <algorithm>

namespace lockstep::onnx_export
{
namespace
{
Ints SignedDims(const ir::Dims& dims)
{
    return {dims.begin(), dims.end()};
}

std::string NameOf(ir::ReduceOp op)
{
    return op == ir::ReduceOp::Sum ? "Sum" : op == ir::ReduceOp::Max ? "Max" : "Prod";
}

Value Normalized(const Value& lines, const Value& gain, const Value& bias, const Value& epsilon)
{
    // ONNX's operator would give NaN for equal numbers without an epsilon, and takes its statistics in float.
    if (lines.element == Element::Float && epsilon.number > 0.0 && gain.lead == Lead::None && bias.lead == Lead::None)
    {
        const Ints line{lines.dims.back()};
        return lines.Apply("LayerNormalization", {Broadcast(gain, line).tensor, Broadcast(bias, line).tensor},
                           {{"epsilon", static_cast<float>(epsilon.number.value_or(0))}}, lines.dims);
    }
    const Value centred = lines - Reduced("Mean", lines, {1});
    const Value deviation = Formula(ElementOp::Sqrt, {Reduced("Mean", centred * centred, {1}) + epsilon});
    return centred * Formula(ElementOp::Reciprocal, {deviation}) * gain + bias;
}

// Lockstep refuses a sequence with more steps than `limit`. Here such a sequence makes an index out of range.
Value StepsUpTo(Builder& builder, const LayoutPtr& layout, ptrdiff_t limit)
{
    const Value lengths = LengthsOf(builder, layout);
    const Value excess = Map("Min", {lengths / Number(lengths, static_cast<double>(limit) + 1), Number(lengths, 1)});
    builder.SetLabel(fmt::format("a sequence may have at most {} steps", limit));
    return StepsOf(builder, layout) + lengths.With(builder.Add("Gather", {builder.Vector({0}), excess.tensor}), {});
}

class LoweringOfOne final : public LoweringContext, public LayoutContext
{
public:
    explicit LoweringOfOne(Builder& builder) : m_builder(builder) {}

    ir::Graph& GetGraph() { return m_graph; }

    size_t IndexOf(const LayoutPtr& layout)
    {
        if (layout && std::ranges::count(m_layouts, layout) == 0)
            m_layouts.push_back(layout);
        return layout ? static_cast<size_t>(std::ranges::find(m_layouts, layout) - m_layouts.begin()) : ir::NoLayout;
    }

    ir::Expr AddInput(const Value& x, DataType element, bool ignoresSizes)
    {
        if (!ignoresSizes && !IsFixed(x.dims))
            Unexportable("an operand has a free dimension, and this operator can be exported only for known sizes");
        const ir::Dims dims = ignoresSizes ? ir::Dims() : ir::Dims(x.dims.begin(), x.dims.end());
        const ir::Expr input = m_graph.Add({ir::Input{m_values.size()}, {}, {element, dims, IndexOf(x.layout)}});
        m_values.emplace(input.id, x);
        return input;
    }

    Value Translate(ir::Expr x)
    {
        if (!m_values.contains(x.id))
        {
            const Value value =
                std::visit([&](const auto& primitive) { return Translated(primitive, x); }, x.GetNode().primitive);
            m_values.emplace(x.id, x.GetType().HasRows() ? onnx_export::Along(value, LayoutOf(x)) : value);
        }
        return m_values.at(x.id);
    }

    ir::Expr Positions(size_t /*layout*/) override { Unexportable("it draws random numbers"); }
    void Update(const Variable& target, ir::Expr value) override { AssignLater(target, value); }
    void AssignLater(const Variable& /*target*/, ir::Expr /*value*/) override
    {
        Unexportable("it changes a parameter or constant, and an ONNX model has no state");
    }
    size_t RanksSharing(size_t /*layout*/) override { return 1; }
    bool SynchronizesBatchNormalization() override { return false; }
    bool HasBatchNormalization() override { return false; }
    ir::Expr OwnTerm(ir::Expr x) override { return x; }
    size_t RowCount(size_t /*layout*/) override
    {
        Unexportable("it compares the samples of a minibatch with each other");
    }
    size_t BatchLayout(size_t /*rows*/) override { RefusePrimitive(); }
    LayoutContext& Layouts() override { return *this; }
    ir::SparseValues& Sparse() override { return m_sparse; }
    ir::Expr Carry(ir::Expr /*x*/, size_t /*offset*/, ir::Expr initial) override { return initial; }
    bool IsRecurrent(ir::Expr /*x*/) override { return false; }
    bool HasRnnStack() override { return false; }

    size_t BatchOf(size_t layout) override { return IndexOf(onnx_export::BatchOf(m_layouts.at(layout))); }
    bool IsSequence(size_t layout) const override
    {
        return layout != ir::NoLayout && onnx_export::IsSequence(m_layouts.at(layout));
    }
    size_t Derived(LayoutOrigin /*origin*/, ir::Expr /*data*/, const std::vector<Axis>& /*axes*/,
                   size_t /*limit*/) override
    {
        RefusePrimitive();
    }
    size_t Steps(size_t /*layout*/) override { RefusePrimitive(); }
    ir::Expr Along(ir::Expr x, size_t layout) override
    {
        return x.GetType().HasRows() ? Regrouped(x, {x.GetType().element, x.GetDims(), layout}) : x;
    }

private:
    using Kind = ir::RowTable::Kind;

    [[noreturn]] static void RefusePrimitive() { Unexportable("ONNX has no operator for it"); }

    const LayoutPtr& LayoutOf(ir::Expr x) const { return m_layouts.at(x.GetType().layout); }
    Value Operand(ir::Expr x, size_t index = 0) { return Translate(x.Operand(index)); }

    Values FirstOperands(ir::Expr x, size_t count)
    {
        Values operands;
        while (operands.size() < count)
            operands.push_back(Operand(x, operands.size()));
        return operands;
    }

    // Returns the row table that a gather or a scatter goes by.
    static const ir::RowTable& TableBehind(ir::Expr x)
    {
        const auto* table = x.Operand(1).GetNode().As<ir::RowTable>();
        if (!table || (table->kind != Kind::Matching && table->kind != Kind::End))
            RefusePrimitive();
        return *table;
    }

    static Value Translated(const auto& /*primitive*/, ir::Expr /*x*/) { RefusePrimitive(); }
    Value Translated(const ir::Detach& /*detach*/, ir::Expr x) { return Operand(x); }
    Value Translated(const ir::Convert& /*convert*/, ir::Expr x)
    {
        return Cast(Operand(x), ElementOf(x.GetType().element));
    }
    Value Translated(const ir::Reshape& /*reshape*/, ir::Expr x)
    {
        return Reshaped(Operand(x), SignedDims(x.GetDims()));
    }
    Value Translated(const ir::Transpose& transpose, ir::Expr x)
    {
        return Transposed(Operand(x), SignedDims(transpose.order));
    }
    Value Translated(const ir::Attention& attention, ir::Expr x) { return Attended(attention, FirstOperands(x, 4)); }

    Value Translated(const ir::Literal& literal, ir::Expr x)
    {
        return Number({&m_builder, Tensor::Absent, ElementOf(x.GetType().element)}, literal.value);
    }

    Value Translated(const ir::Iota& /*iota*/, ir::Expr x)
    {
        const ir::Type& type = x.GetType();
        if (IsSequence(type.layout))
            RefusePrimitive();
        const auto counting = [&](Tensor size) { return Cast(Indices(m_builder, size), ElementOf(type.element)); };
        Value inRow = Reshaped(counting(m_builder.Vector(SignedDims({type.RowSize()}))), SignedDims(type.dims));
        if (!type.HasRows())
            return inRow;
        const Value row{&m_builder, counting(LayoutOf(x)->size).tensor, inRow.element, {}, LayoutOf(x), Lead::Batch};
        return row * Number(row, static_cast<double>(type.RowSize())) + inRow;
    }

    Value Translated(const ir::Elementwise& elementwise, ir::Expr x)
    {
        return Broadcast(Formula(elementwise.op, FirstOperands(x, OperandCount(elementwise.op))),
                         SignedDims(x.GetDims()));
    }

    Value Translated(const ir::Reduce& reduce, ir::Expr x)
    {
        const Value operand = Operand(x);
        const ir::Dims kept = ir::PaddedToRank(x.GetDims(), operand.dims.size());
        Ints axes;
        for (size_t axis = 0; axis < kept.size(); ++axis)
            if (kept[axis] == 1)
                axes.push_back(static_cast<int64_t>(axis));
        const Extent extent = x.GetType().HasRows() ? Extent::Sample : Extent::Minibatch;
        return Reshaped(Reduced(NameOf(reduce.op), operand, axes, extent), SignedDims(x.GetDims()));
    }

    Value Translated(const ir::RowTable& table, ir::Expr x)
    {
        if (table.kind == Kind::Length)
            return Cast(LengthsOf(m_builder, m_layouts.at(table.source)), Element::Double);
        if (table.kind != Kind::Step)
            RefusePrimitive();
        return Cast(table.offset == 0 ? StepsOf(m_builder, LayoutOf(x))
                                      : StepsUpTo(m_builder, LayoutOf(x), table.offset),
                    Element::Double);
    }

    Value Translated(const ir::GatherRows& /*gather*/, ir::Expr x)
    {
        const ir::RowTable& table = TableBehind(x);
        if (table.kind == Kind::Matching)
            return Operand(x);
        const Value source = AsSequences(Operand(x));
        const Value lengths = LengthsOf(m_builder, source.layout);
        return StepsAt(source, table.offset < 0 ? Filled(lengths, 0) : lengths - Number(lengths, 1), Operand(x, 2));
    }

    Value Translated(const ir::ScatterRows& scatter, ir::Expr x)
    {
        if (TableBehind(x).kind != Kind::Matching)
            RefusePrimitive();
        return Reduced(NameOf(scatter.op), Operand(x), {}, Extent::Sequence);
    }

    Value Translated(const ir::LayerNorm& /*norm*/, ir::Expr x)
    {
        const Values operands = FirstOperands(x, 4);
        return Normalized(operands[0], operands[1], operands[2], operands[3]);
    }

    Builder& m_builder;
    ir::Graph m_graph;
    ir::SparseValues m_sparse;
    std::vector<LayoutPtr> m_layouts;
    std::map<ir::NodeId, Value> m_values;
};
} // namespace

Value ThroughLowering(Builder& builder, const PrimitiveFunction& function, const Values& inputs, bool ignoresSizes,
                      const std::function<ir::Expr(const Lowered&)>& lower, const Ints& dims)
{
    const Variable output = function.Outputs().front();
    LoweringOfOne context(builder);
    std::vector<NDShape> shapes;
    Lowered lowered{function.Use(shapes), context.GetGraph(), context, {}, {output.GetDataType(), {}}, 0, false};
    for (const Value& input : inputs)
    {
        shapes.push_back(ShapeFrom(input.dims));
        lowered.inputs.push_back(context.AddInput(input, output.GetDataType(), ignoresSizes));
    }
    if (!ignoresSizes)
        lowered.result.dims.assign(dims.begin(), dims.end());
    if (!output.DynamicAxes().empty())
        lowered.result.layout = context.IndexOf(CommonLayoutOf(inputs));
    const ir::Expr result = lower(lowered);
    if (ignoresSizes)
        return context.Translate(result);
    const bool hasAllElements = result.GetType().RowSize() == lowered.result.RowSize();
    return Broadcast(context.Translate(hasAllElements ? ir::Reshaped(result, lowered.result.dims) : result), dims);
}

// The shortcuts treat all elements of a step alike.
Value ThroughShortcut(const CNTK::Function& block, const Value& operand)
{
    LoweringOfOne context(*operand.builder);
    const ir::Expr input = context.AddInput(operand, block.Output().GetDataType(), true);
    ir::Expr result = static_cast<const BlockFunction&>(block).Shortcut()->lowerShortcut(
        block, input, context.BatchOf(input.GetType().layout));
    if (result.GetNode().As<ir::Reshape>())
        result = result.Operand(0);
    return WithRank(context.Translate(result), static_cast<int64_t>(block.Output().Shape().Rank()));
}
} // namespace lockstep::onnx_export
