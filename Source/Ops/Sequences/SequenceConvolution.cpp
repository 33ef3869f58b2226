// The lengths that sequences have after a convolution along them.
#include "Ops/Images/WindowGeometry.h"
#include "Ops/Sequences/Sequences.h"

namespace lockstep
{
namespace
{
// In the unpacked operand, the axis of the steps comes just before that of the channels.
WindowRule RuleAlongSteps(const OpUse& use)
{
    const size_t rank = use.Shape(1).Rank() + 1;
    return RuleAlong(use, rank - 2, rank, use.Shape(0).SubShape(0, rank - 1));
}

NDShape ConvolvedLengthShape(const OpUse& use)
{
    RequireSequenceAxis(use, 1);
    if (use.Shape(1).Rank() == 0 || use.Shape(0).Rank() <= use.Shape(1).Rank())
        use.Refuse(
            "the operand needs an axis of channels, and the kernel one more axis than the operand, for the steps");
    if (use.Attribute(L"transpose", false))
        use.Refuse("a convolution along a sequence axis cannot be transposed");
    return {1};
}

ir::Expr LowerConvolvedLength(const Lowered& use)
{
    const WindowRule rule = RuleAlongSteps(use);
    const size_t layout = use.inputs[1].GetType().layout;
    const ir::Expr lengths =
        TableOf(use.graph, use.context.Layouts().BatchOf(layout), {ir::RowTable::Kind::Length, layout});
    const double added = static_cast<double>(rule.Padding() + rule.stride) - static_cast<double>(rule.DilatedSize());
    const ir::Expr places = (lengths + Number(lengths, added)) / Number(lengths, static_cast<double>(rule.stride));
    return Converted(ir::Map(ElementOp::Relu, {ir::Map(ElementOp::Floor, {places})}), use.result.element);
}

const Definition convolvedLength({
    .name = L"ConvolutionSequenceShape",
    .operands = {2},
    .outputShape = ConvolvedLengthShape,
    .lower = LowerConvolvedLength,
    .adjust =
        [](const OpUse& /*use*/, size_t /*output*/, OutputTraits& traits) {
            DropSequenceAxis(traits);
            traits.needsGradient = false;
        },
});
} // namespace
} // namespace lockstep
