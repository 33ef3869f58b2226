// Operators on images: windows, regions and normalization. An image is width x height x channels.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// Windows. A list with too few entries repeats its last one.

/// `convolutionMap` is width x height x (input channels / groups) x output channels. With a `reductionRank` of 0,
/// neither it nor the operand has an axis for the input channels. With `sequential`, it also slides along the operand's
/// sequence axis, for which it has an axis just before the input channels.
CNTK_API FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides = {1},
                                 const std::vector<bool>& sharing = {true},
                                 const std::vector<bool>& autoPadding = {true}, const NDShape& dilation = {1},
                                 size_t reductionRank = 1, size_t groups = 1, size_t maxTempMemSizeInSamples = 0,
                                 bool sequential = false, const std::wstring& name = L"");

/// `convolutionMap` is width x height x output channels x input channels. With a stride above 1, several shapes
/// convolve to the operand's: `outputShape` chooses one, and {0} the smallest.
CNTK_API FunctionPtr ConvolutionTranspose(const Variable& convolutionMap, const Variable& operand,
                                          const NDShape& strides = {1}, const std::vector<bool>& sharing = {true},
                                          const std::vector<bool>& autoPadding = {true},
                                          const NDShape& outputShape = {0}, const NDShape& dilation = {1},
                                          size_t reductionRank = 1, size_t maxTempMemSizeInSamples = 0,
                                          const std::wstring& name = L"");

CNTK_API FunctionPtr ConvolutionTranspose(const Variable& convolutionMap, const Variable& operand,
                                          const NDShape& strides, const std::vector<bool>& sharing,
                                          const std::vector<size_t>& lowerPad, const std::vector<size_t>& upperPad,
                                          const NDShape& outputShape, const NDShape& dilation,
                                          size_t maxTempMemSizeInSamples, const std::wstring& name = L"");

enum class PoolingType
{
    Max,
    Average,
};

/// A window of NDShape::Unknown() covers the whole image.
CNTK_API FunctionPtr Pooling(const Variable& operand, PoolingType poolingType, const NDShape& poolingWindowShape,
                             const NDShape& strides = {1}, const std::vector<bool>& autoPadding = {false},
                             bool ceilOutDim = false, bool includePad = false, const std::wstring& name = L"");

CNTK_API FunctionPtr Pooling(const Variable& operand, PoolingType poolingType, const NDShape& poolingWindowShape,
                             const NDShape& strides, const std::vector<size_t>& lowerPad,
                             const std::vector<size_t>& upperPad, bool ceilOutDim = false, bool includePad = false,
                             const std::wstring& name = L"");

/// Puts each element where its window of `poolingInput` has its maximum, and zeros elsewhere. Only for Max.
CNTK_API FunctionPtr Unpooling(const Variable& operand, const Variable& poolingInput, PoolingType unpoolingType,
                               const NDShape& unpoolingWindowShape, const NDShape& strides = {1},
                               const std::vector<bool>& autoPadding = {false}, const std::wstring& name = L"");

// Regions and rearrangements

/// `rois` is 4 x regions: left, top, right and bottom, which become pixels when multiplied by `spatialScale`.
/// The result is `roiOutputShape` x channels x regions. Only for Max.
CNTK_API FunctionPtr ROIPooling(const Variable& operand, const Variable& rois, PoolingType poolingType,
                                const NDShape& roiOutputShape, double spatialScale, const std::wstring& name = L"");

/// Cuts `nodeInput` down to the width and height of `nodeReferent`.
CNTK_API FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, size_t offsetX, size_t offsetY,
                          const std::wstring& name = L"");

/// At the offsets where the two line up in an image from which both are computed.
CNTK_API FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, const std::wstring& name = L"");

/// Likewise, with the two ancestors taken for one image.
CNTK_API FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, const Variable& ancestorInput,
                          const Variable& ancestorReferent, const std::wstring& name = L"");

/// These trade channels for squares of `blockSize` x `blockSize` pixels, and back.
CNTK_API FunctionPtr DepthToSpace(const Variable& operand, size_t blockSize, const std::wstring& name = L"");
CNTK_API FunctionPtr SpaceToDepth(const Variable& operand, size_t blockSize, const std::wstring& name = L"");

// Normalization

/// Training normalizes by the statistics of this rank's share of the minibatch, and updates the running ones, which
/// inference uses. Despite its name, `runningInvStd` holds the variance. The time constants are in samples:
/// - `normalizationTimeConstant` is the memory of the running statistics. A negative one averages over all samples.
/// - `blendTimeConstant` is how many samples the running statistics count for in training.
CNTK_API FunctionPtr BatchNormalization(const Variable& operand, const Variable& scale, const Variable& bias,
                                        const Variable& runningMean, const Variable& runningInvStd,
                                        const Variable& runningCount, bool spatial,
                                        double normalizationTimeConstant = 0, double blendTimeConstant = 0,
                                        double epsilon = 0.00001, bool useCuDNNEngine = true,
                                        bool disableRegularization = false, const std::wstring& name = L"");

/// x / (bias + alpha * m) ^ beta, where m is the mean of x ^ 2 over 2 * depthRadius + 1 neighbouring channels.
CNTK_API FunctionPtr LocalResponseNormalization(const Variable& operand, size_t depthRadius, double bias, double alpha,
                                                double beta, const std::wstring& name = L"");

/// Within each sample, and unless `useStatsAcrossChannels` within each channel.
CNTK_API FunctionPtr MeanVarianceNormalization(const Variable& operand, double epsilon,
                                               bool useStatsAcrossChannels = false, bool doVarianceScaling = true,
                                               const std::wstring& name = L"");

inline FunctionPtr MeanVarianceNormalization(const Variable& operand, bool useStatsAcrossChannels = false,
                                             bool doVarianceScaling = true, const std::wstring& name = L"")
{
    return MeanVarianceNormalization(operand, 0.00001, useStatsAcrossChannels, doVarianceScaling, name);
}

/// (operand - mean) * invStdDev
CNTK_API FunctionPtr PerDimMeanVarianceNormalize(const Variable& operand, const Variable& mean,
                                                 const Variable& invStdDev, const std::wstring& name = L"");

inline FunctionPtr PerDimMeanVarianceNormalize(const Variable& operand, const NDArrayViewPtr& mean,
                                               const NDArrayViewPtr& invStdDev, const std::wstring& name = L"")
{
    const Constant meanConstant(mean);
    const Constant invStdDevConstant(invStdDev);
    return PerDimMeanVarianceNormalize(operand, meanConstant, invStdDevConstant, name);
}

/// operand * scaler + the bias of each channel
CNTK_API FunctionPtr ImageScaler(const Variable& operand, float scaler, std::vector<float> biases,
                                 const std::wstring& name = L"");

namespace Internal
{
CNTK_API FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                 const std::vector<bool>& sharing, const std::vector<bool>& autoPadding,
                                 const NDShape& dilation, bool transpose, const NDShape& outputShape, size_t groups,
                                 size_t maxTempMemSizeInSamples, const std::wstring& name = L"");

CNTK_API FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                 const std::vector<bool>& sharing, const std::vector<size_t>& lowerPad,
                                 const std::vector<size_t>& upperPad, const NDShape& dilation, bool transpose,
                                 const NDShape& outputShape, size_t groups, size_t maxTempMemSizeInSamples,
                                 const std::wstring& name = L"");

/// A convolution with a `reductionRank` of 0.
CNTK_API FunctionPtr SpatialConvolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                        const std::vector<bool>& sharing, const std::vector<bool>& autoPadding,
                                        const NDShape& dilation, size_t maxTempMemSizeInSamples,
                                        const std::wstring& name = L"");

/// The length of each sequence after a sequential convolution.
CNTK_API FunctionPtr ConvolutionSequenceShape(const Variable& convolutionMap, const Variable& operand,
                                              const NDShape& strides, const std::vector<bool>& sharing,
                                              const std::vector<bool>& autoPadding, const NDShape& dilation,
                                              bool transpose, const NDShape& outputShape, size_t groups,
                                              size_t maxTempMemSizeInSamples, const std::wstring& name = L"");
CNTK_API FunctionPtr SpatialConvolutionSequenceShape(const Variable& convolutionMap, const Variable& operand,
                                                     const NDShape& strides, const std::vector<bool>& sharing,
                                                     const std::vector<bool>& autoPadding, const NDShape& dilation,
                                                     size_t maxTempMemSizeInSamples, const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
