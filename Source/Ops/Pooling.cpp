#include "Lockstep/Operators.h"
#include "Ops/WindowGeometry.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
// A last axis that the window leaves alone is the channels.
ir::Window Geometry(const OpUse& use)
{
    const NDShape& image = use.Shape(0);
    NDShape sizes = use.Attribute<NDShape>(L"poolingWindowShape");
    if (image.Rank() == 0 || sizes.Rank() > image.Rank())
        use.Refuse("the window has more axes than the operand");
    const size_t last = image.Rank() - 1;
    if (sizes.IsUnknown())
        sizes = image.SubShape(0, last);
    const ir::WindowAxis alongLast = SlideAlong(use, image, last, last < sizes.Rank() ? sizes[last] : 1, sizes.Rank());
    const bool hasChannels = alongLast == ir::WindowAxis{.input = image[last], .output = image[last]};

    ir::Window window = Slide(use, image, hasChannels ? last : image.Rank(), sizes);
    for (const ir::WindowAxis& axis : window.axes)
        if (axis.Source(0, axis.size - 1) < 0 || axis.Source(axis.output - 1, 0) >= static_cast<ptrdiff_t>(axis.input))
            use.Refuse("a window would cover nothing but padding");
    return window;
}

NDShape PoolingShape(const OpUse& use)
{
    if (use.Shape(0).HasInferredDimension())
        return use.Shape(0);
    const ir::Window window = Geometry(use);
    return OutputPixels(window).AppendShape(use.Shape(0).SubShape(window.axes.size()));
}

ir::Expr LowerPooling(const Lowered& use)
{
    const bool isMax = use.Attribute<size_t>(L"poolingType") == static_cast<size_t>(PoolingType::Max);
    const ir::PoolKind average =
        use.Attribute<bool>(L"includePad") ? ir::PoolKind::AverageWithPadding : ir::PoolKind::Average;
    const ir::Pool pool{isMax ? ir::PoolKind::Max : average, Geometry(use)};
    return ToPlanes(Pooled(pool, ToChannelsLast(use.inputs[0], pool.window)));
}

FunctionPtr Pool(const Variable& operand, PoolingType type, const NDShape& window, Dictionary attributes,
                 bool ceilOutDim, bool includePad, const std::wstring& name)
{
    static const Definition op({OpCode::Pooling, {1}, PoolingShape, LowerPooling});
    attributes.Add(L"poolingType", static_cast<size_t>(type), L"poolingWindowShape", window, L"ceilOutDim", ceilOutDim,
                   L"includePad", includePad);
    return Apply(OpCode::Pooling, {operand}, std::move(attributes), name);
}
} // namespace

FunctionPtr Pooling(const Variable& operand, PoolingType poolingType, const NDShape& poolingWindowShape,
                    const NDShape& strides, const std::vector<bool>& autoPadding, bool ceilOutDim, bool includePad,
                    const std::wstring& name)
{
    return Pool(operand, poolingType, poolingWindowShape, WindowAttributes(strides, autoPadding), ceilOutDim,
                includePad, name);
}

FunctionPtr Pooling(const Variable& operand, PoolingType poolingType, const NDShape& poolingWindowShape,
                    const NDShape& strides, const std::vector<size_t>& lowerPad, const std::vector<size_t>& upperPad,
                    bool ceilOutDim, bool includePad, const std::wstring& name)
{
    return Pool(operand, poolingType, poolingWindowShape, WindowAttributes(strides, {false}, lowerPad, upperPad),
                ceilOutDim, includePad, name);
}
} // namespace CNTK
