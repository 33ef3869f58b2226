// The shape rules and gradients of convolution, pooling, unpooling and pooling over regions.
#include "Base/Errors.h"
#include "IR/Build.h"

namespace lockstep::ir
{
namespace
{
Dims ChannelsLast(Dims pixels, size_t channels)
{
    pixels.push_back(channels);
    return pixels;
}

Dims DimsOf(const Convolution& convolution, ConvolutionPart part)
{
    if (part == ConvolutionPart::Image)
        return ChannelsLast(convolution.window.Each(&WindowAxis::input), convolution.channels);
    if (part == ConvolutionPart::Output)
        return ChannelsLast(convolution.window.Each(&WindowAxis::output), convolution.maps);
    return {convolution.maps, convolution.channels / convolution.groups, convolution.window.Taps()};
}

ConvolutionPart PartOfOperand(const Convolution& convolution, size_t operand)
{
    const bool comesBefore = operand < static_cast<size_t>(convolution.computes);
    return static_cast<ConvolutionPart>(comesBefore ? operand : operand + 1);
}
} // namespace

Expr Convolved(const Convolution& convolution, Expr first, Expr second)
{
    if (first.GetDims() != DimsOf(convolution, PartOfOperand(convolution, 0)) ||
        second.GetDims() != DimsOf(convolution, PartOfOperand(convolution, 1)))
        ThrowLogicError("IR: the operands of a convolution do not fit its geometry");
    const size_t layout = CommonLayout(first.GetType(), second.GetType());
    const Type type{first.GetType().element, DimsOf(convolution, convolution.computes),
                    convolution.computes == ConvolutionPart::Kernel ? NoLayout : layout};
    return first.graph->Add({convolution, {first.id, second.id}, type});
}

Expr Gradient(const Convolution& primitive, Expr result, size_t operand, Expr gradient)
{
    Convolution backward = primitive;
    backward.computes = PartOfOperand(primitive, operand);
    const Expr other = result.Operand(1 - operand);
    return PartOfOperand(primitive, 1 - operand) < primitive.computes ? Convolved(backward, other, gradient)
                                                                      : Convolved(backward, gradient, other);
}

Expr Pooled(const Pool& pool, Expr image)
{
    const size_t channels = image.GetDims().back();
    if (image.GetDims() != ChannelsLast(pool.window.Each(&WindowAxis::input), channels))
        ThrowLogicError("IR: the operand of a pooling does not fit its geometry");
    const Dims dims = ChannelsLast(pool.window.Each(&WindowAxis::output), channels);
    return image.graph->Add({pool, {image.id}, image.GetType().WithDims(dims)});
}

Expr Gradient(const Pool& primitive, Expr result, size_t /*operand*/, Expr gradient)
{
    const Expr image = result.Operand(0);
    return result.graph->Add({PoolGradient{primitive}, {image.id, gradient.id}, image.GetType()});
}

Expr Unpooled(const Window& window, Expr image, Expr values)
{
    const Type& type = image.GetType();
    if (type.dims != ChannelsLast(window.Each(&WindowAxis::input), type.dims.back()) ||
        values.GetType() != type.WithDims(ChannelsLast(window.Each(&WindowAxis::output), type.dims.back())))
        ThrowLogicError("IR: the operands of an unpooling do not fit its geometry");
    return image.graph->Add({Unpool{window, false}, {image.id, values.id}, type});
}

std::optional<Expr> Gradient(const Unpool& primitive, Expr result, size_t operand, Expr gradient)
{
    if (operand == 0)
        return std::nullopt;
    return result.graph->Add({Unpool{primitive.window, !primitive.isGradient},
                              {result.Operand(0).id, gradient.id},
                              result.Operand(1).GetType()});
}

Expr RegionPooled(const RegionPool& pool, Expr image, Expr regions)
{
    const Type& type = image.GetType();
    if (type.dims.size() != 3 || regions.GetDims().empty() ||
        regions.GetType() != type.WithDims({regions.GetDims()[0], 4}))
        ThrowLogicError("IR: the operands of a pooling over regions are not an image and its regions");
    const Dims dims{regions.GetDims()[0], pool.bins[0], pool.bins[1], type.dims[2]};
    return image.graph->Add({pool, {image.id, regions.id}, type.WithDims(dims)});
}

std::optional<Expr> Gradient(const RegionPool& primitive, Expr result, size_t operand, Expr gradient)
{
    if (operand == 1)
        return std::nullopt;
    const Expr image = result.Operand(0);
    return result.graph->Add(
        {RegionPoolGradient{primitive}, {image.id, result.Operand(1).id, gradient.id}, image.GetType()});
}
} // namespace lockstep::ir
