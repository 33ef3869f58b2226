#include "Base/Errors.h"
#include "Lockstep/Operators.h"
#include "Ops/WindowGeometry.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
// A kernel that spans the last axis treats it as channels. One that does not slides along it too.
ir::Convolution Geometry(const OpUse& use)
{
    const NDShape& image = use.Shape(1);
    const NDShape window = use.Shape(0).SubShape(0, image.Rank());
    const size_t last = image.Rank() - 1;
    const size_t groups = use.Attribute<size_t>(L"groups");
    const size_t maps = use.Shape(0).SubShape(image.Rank()).TotalSize();
    const bool hasChannels = use.Attribute<size_t>(L"reductionRank") == 1;
    const bool spansChannels = hasChannels && window[last] * groups == image[last];
    if (groups == 0 || maps % groups != 0 || (groups > 1 && !spansChannels))
        use.Refuse(fmt::format("{} groups need a kernel with channels / groups inputs, and a multiple of {} outputs",
                               groups, groups));
    if (hasChannels && window[last] > image[last])
        use.Refuse(fmt::format("the kernel expects {} channels, but the operand has {}", window[last], image[last]));
    const ir::Window slides = Slide(use, image, spansChannels ? last : image.Rank(), window);
    if (hasChannels && !spansChannels && slides.axes.front().padding > 0)
        use.Refuse(fmt::format("the kernel has {} channels and the operand has {}: make them equal or, to slide along "
                               "the channels, do not pad them",
                               window[last], image[last]));
    return {ir::ConvolutionPart::Output, slides, spansChannels ? image[last] : 1, maps, groups};
}

NDShape ConvolutionShape(const OpUse& use)
{
    NDShape kernel = use.Shape(0);
    const NDShape& image = use.Shape(1);
    if (image.Rank() == 0 || kernel.Rank() < image.Rank() || kernel.Rank() > image.Rank() + 1)
        use.Refuse("the kernel must have the operand's axes, and then one for the output channels");
    if (!use.operands[0].DynamicAxes().empty())
        use.Refuse("the kernel cannot have dynamic axes");
    const size_t last = image.Rank() - 1;
    if (kernel[last] == NDShape::InferredDimension && !image.HasInferredDimension())
        kernel[last] = image[last] / std::max<size_t>(use.Attribute<size_t>(L"groups"), 1);
    use.Infer(0, kernel);
    if (kernel.HasInferredDimension() || image.HasInferredDimension())
        return image;

    const ir::Convolution convolution = Geometry(use);
    NDShape shape = OutputPixels(convolution.window);
    if (shape.Rank() == last || use.Attribute<size_t>(L"reductionRank") == 0)
        return shape.AppendShape({convolution.maps});
    shape[last] *= convolution.maps;
    return shape;
}

ir::Expr LowerConvolution(const Lowered& use)
{
    const ir::Convolution convolution = Geometry(use);
    const ir::Dims kernelDims{convolution.maps, convolution.channels / convolution.groups, convolution.window.Taps()};
    return ToPlanes(
        Convolved(convolution, ToChannelsLast(use.inputs[1], convolution.window), Reshaped(use.inputs[0], kernelDims)));
}
} // namespace

FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                        const std::vector<bool>& sharing, const std::vector<bool>& autoPadding, const NDShape& dilation,
                        size_t reductionRank, size_t groups, size_t maxTempMemSizeInSamples, bool sequential,
                        const std::wstring& name)
{
    if (reductionRank > 1)
        ThrowInvalidArgument("Convolution: reductionRank is {}, but must be 0 or 1", reductionRank);
    if (sequential)
        ThrowNotSupportedYet("a convolution along the sequence axis");
    if (std::find(sharing.begin(), sharing.end(), false) != sharing.end())
        ThrowNotSupportedYet("a convolution that does not share its weights");
    static const Definition op({OpCode::Convolution, {2}, ConvolutionShape, LowerConvolution});
    Dictionary attributes = WindowAttributes(strides, autoPadding);
    attributes.Add(L"sharing", AsDictionaryValues(sharing), L"dilation", dilation, L"reductionRank", reductionRank,
                   L"groups", groups, L"maxTempMemSizeInSamples", maxTempMemSizeInSamples);
    return Apply(OpCode::Convolution, {convolutionMap, operand}, std::move(attributes), name);
}
} // namespace CNTK
