// The public functions that make a convolution.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Operators.h"
#include "Ops/Images/WindowGeometry.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
Dictionary Attributes(Dictionary window, const std::vector<bool>& sharing, const NDShape& dilation, bool transpose,
                      const NDShape& outputShape, size_t groups, size_t maxTempMemSizeInSamples)
{
    window.Add(L"sharing", ListValue(sharing), L"dilation", dilation, L"sequential", false, L"transpose", transpose,
               L"outputShape", outputShape, L"kernelShape", NDShape{0}, L"groups", groups, L"maxTempMemSizeInSamples",
               maxTempMemSizeInSamples);
    return window;
}

void CheckReductionRank(const char* opName, size_t reductionRank)
{
    if (reductionRank > 1)
        ThrowInvalidArgument("{}: reductionRank is {}, but must be 0 or 1", opName, reductionRank);
}

Variable WithAxisOfOne(const Variable& x, size_t index)
{
    const Axis place(static_cast<int>(index));
    return Reshape(x, {1}, place, place);
}

// A convolution with a reduction rank of 0: a block that adds a channel axis of size 1 to the operand and the kernel.
FunctionPtr WithoutChannels(const Variable& kernel, const Variable& operand, NDShape strides,
                            const std::vector<bool>& sharing, std::vector<bool> autoPadding, const NDShape& dilation,
                            bool transpose, const NDShape& outputShape, size_t maxTempMemSizeInSamples,
                            const std::wstring& name)
{
    const std::wstring opName = transpose ? L"ConvolutionTranspose" : L"Convolution";
    const size_t rank = operand.Shape().Rank();
    const size_t kernelRank = kernel.Shape().Rank();
    if (operand.Shape().IsUnknown() || kernel.Shape().IsUnknown() || kernelRank < rank || kernelRank > rank + 1)
        ThrowInvalidArgument("{}: with a reductionRank of 0, the kernel {} must have the axes of the operand {}, and "
                             "perhaps one for the output channels",
                             ToUtf8(opName), Describe(kernel.Shape()), Describe(operand.Shape()));
    if (autoPadding.size() == rank)
        autoPadding.push_back(false);
    if (strides.Rank() == rank)
        strides = strides.AppendShape({1});

    // CNTK keeps the kernel inside the block, which only works if it depends on no input.
    std::vector operands{operand};
    if (!kernel.IsParameter() && !kernel.IsConstant())
        operands.push_back(kernel);
    return ApplyBlock(opName, operands, {}, name, [&](const std::vector<Variable>& x) {
        const Variable weights = WithAxisOfOne(x.size() > 1 ? x[1] : kernel, transpose ? kernelRank : rank);
        return Internal::Convolution(weights, WithAxisOfOne(x[0], rank), strides, sharing, autoPadding, dilation,
                                     transpose, outputShape, 1, maxTempMemSizeInSamples, name);
    });
}
} // namespace

FunctionPtr Internal::Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                  const std::vector<bool>& sharing, const std::vector<bool>& autoPadding,
                                  const NDShape& dilation, bool transpose, const NDShape& outputShape, size_t groups,
                                  size_t maxTempMemSizeInSamples, const std::wstring& name)
{
    return Apply(L"Convolution", {convolutionMap, operand},
                 Attributes(WindowAttributes(strides, autoPadding), sharing, dilation, transpose, outputShape, groups,
                            maxTempMemSizeInSamples),
                 name);
}

FunctionPtr Internal::Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                  const std::vector<bool>& sharing, const std::vector<size_t>& lowerPad,
                                  const std::vector<size_t>& upperPad, const NDShape& dilation, bool transpose,
                                  const NDShape& outputShape, size_t groups, size_t maxTempMemSizeInSamples,
                                  const std::wstring& name)
{
    return Apply(L"Convolution", {convolutionMap, operand},
                 Attributes(WindowAttributes(strides, {false}, lowerPad, upperPad), sharing, dilation, transpose,
                            outputShape, groups, maxTempMemSizeInSamples),
                 name);
}

FunctionPtr Internal::SpatialConvolution(const Variable& convolutionMap, const Variable& operand,
                                         const NDShape& strides, const std::vector<bool>& sharing,
                                         const std::vector<bool>& autoPadding, const NDShape& dilation,
                                         size_t maxTempMemSizeInSamples, const std::wstring& name)
{
    return WithoutChannels(convolutionMap, operand, strides, sharing, autoPadding, dilation, false, {0},
                           maxTempMemSizeInSamples, name);
}

FunctionPtr Internal::ConvolutionSequenceShape(const Variable& convolutionMap, const Variable& operand,
                                               const NDShape& strides, const std::vector<bool>& sharing,
                                               const std::vector<bool>& autoPadding, const NDShape& dilation,
                                               bool transpose, const NDShape& outputShape, size_t groups,
                                               size_t maxTempMemSizeInSamples, const std::wstring& name)
{
    Dictionary attributes = Attributes(WindowAttributes(strides, autoPadding), sharing, dilation, transpose,
                                       outputShape, groups, maxTempMemSizeInSamples);
    attributes[L"sequential"] = true;
    return Apply(L"ConvolutionSequenceShape", {convolutionMap, operand}, std::move(attributes), name);
}

FunctionPtr Internal::SpatialConvolutionSequenceShape(const Variable& convolutionMap, const Variable& operand,
                                                      const NDShape& strides, const std::vector<bool>& sharing,
                                                      const std::vector<bool>& autoPadding, const NDShape& dilation,
                                                      size_t maxTempMemSizeInSamples, const std::wstring& name)
{
    const size_t rank = operand.Shape().Rank();
    return ConvolutionSequenceShape(WithAxisOfOne(convolutionMap, rank + 1), WithAxisOfOne(operand, rank), strides,
                                    sharing, autoPadding, dilation, false, {0}, 1, maxTempMemSizeInSamples, name);
}

FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                        const std::vector<bool>& sharing, const std::vector<bool>& autoPadding, const NDShape& dilation,
                        size_t reductionRank, size_t groups, size_t maxTempMemSizeInSamples, bool sequential,
                        const std::wstring& name)
{
    CheckReductionRank("Convolution", reductionRank);
    if (sequential)
    {
        // The steps become the last axis that the kernel slides along.
        Variable image = Sequence::Unpack(operand, 0, true);
        if (reductionRank == 1)
            image = TransposeAxes(image, Axis(-1), Axis(-2));
        const Variable maps = Convolution(convolutionMap, image, strides, sharing, autoPadding, dilation, reductionRank,
                                          groups, maxTempMemSizeInSamples, false, name);
        const Variable lengths =
            reductionRank == 1
                ? Internal::ConvolutionSequenceShape(convolutionMap, operand, strides, sharing, autoPadding, dilation,
                                                     false, {0}, groups, maxTempMemSizeInSamples,
                                                     name + L"_sequence_shape")
                : Internal::SpatialConvolutionSequenceShape(convolutionMap, operand, strides, sharing, autoPadding,
                                                            dilation, maxTempMemSizeInSamples,
                                                            name + L"_sequence_shape");
        return ToSequence(TransposeAxes(maps, Axis(-1), Axis(-2)), StopGradient(lengths),
                          L"ConvOverSequenceAxisPrefix");
    }
    if (reductionRank == 1)
        return Internal::Convolution(convolutionMap, operand, strides, sharing, autoPadding, dilation, false, {0},
                                     groups, maxTempMemSizeInSamples, name);
    if (groups != 1)
        ThrowInvalidArgument("Convolution: with a reductionRank of 0 there are no channels to put in {} groups",
                             groups);
    return Internal::SpatialConvolution(convolutionMap, operand, strides, sharing, autoPadding, dilation,
                                        maxTempMemSizeInSamples, name);
}

FunctionPtr ConvolutionTranspose(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                 const std::vector<bool>& sharing, const std::vector<bool>& autoPadding,
                                 const NDShape& outputShape, const NDShape& dilation, size_t reductionRank,
                                 size_t maxTempMemSizeInSamples, const std::wstring& name)
{
    CheckReductionRank("ConvolutionTranspose", reductionRank);
    if (reductionRank == 0)
        return WithoutChannels(convolutionMap, operand, strides, sharing, autoPadding, dilation, true, outputShape,
                               maxTempMemSizeInSamples, name);
    return Internal::Convolution(convolutionMap, operand, strides, sharing, autoPadding, dilation, true, outputShape, 1,
                                 maxTempMemSizeInSamples, name);
}

FunctionPtr ConvolutionTranspose(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                 const std::vector<bool>& sharing, const std::vector<size_t>& lowerPad,
                                 const std::vector<size_t>& upperPad, const NDShape& outputShape,
                                 const NDShape& dilation, size_t maxTempMemSizeInSamples, const std::wstring& name)
{
    return Internal::Convolution(convolutionMap, operand, strides, sharing, lowerPad, upperPad, dilation, true,
                                 outputShape, 1, maxTempMemSizeInSamples, name);
}
} // namespace CNTK
