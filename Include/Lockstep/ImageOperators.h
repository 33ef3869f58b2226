// Operators on images: windows, regions and normalization. An image is width x height x channels.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// Sliding windows. Strides, dilations and paddings have an entry for each axis of the window, and a shorter list
// repeats its last entry. `autoPadding` pads an axis so that a stride of 1 keeps its size, while `lowerPad` and
// `upperPad` give the amounts before and after it. A window slides along at most three axes. `sharing` must be true for
// every axis along which a kernel slides, and `maxTempMemSizeInSamples` is ignored.

/// Convolves `operand` with the kernel `convolutionMap`, which is width x height x (input channels / `groups`) x output
/// channels. With a `reductionRank` of 0 instead of 1, neither has an axis for the input channels. With `sequential`,
/// the kernel also slides along the operand's sequence axis, and has an axis for that just before the input channels.
CNTK_API FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides = {1},
                                 const std::vector<bool>& sharing = {true},
                                 const std::vector<bool>& autoPadding = {true}, const NDShape& dilation = {1},
                                 size_t reductionRank = 1, size_t groups = 1, size_t maxTempMemSizeInSamples = 0,
                                 bool sequential = false, const std::wstring& name = L"");

/// Computes the transpose of a convolution (a deconvolution), which upsamples if a stride is above 1. `convolutionMap`
/// is width x height x output channels x input channels. Several shapes may convolve to the operand's shape:
/// `outputShape` chooses one of them, and {0} chooses the smallest. `reductionRank` is as for Convolution.
CNTK_API FunctionPtr ConvolutionTranspose(const Variable& convolutionMap, const Variable& operand,
                                          const NDShape& strides = {1}, const std::vector<bool>& sharing = {true},
                                          const std::vector<bool>& autoPadding = {true},
                                          const NDShape& outputShape = {0}, const NDShape& dilation = {1},
                                          size_t reductionRank = 1, size_t maxTempMemSizeInSamples = 0,
                                          const std::wstring& name = L"");

/// Works like the overload above, with explicit amounts of padding.
CNTK_API FunctionPtr ConvolutionTranspose(const Variable& convolutionMap, const Variable& operand,
                                          const NDShape& strides, const std::vector<bool>& sharing,
                                          const std::vector<size_t>& lowerPad, const std::vector<size_t>& upperPad,
                                          const NDShape& outputShape, const NDShape& dilation,
                                          size_t maxTempMemSizeInSamples, const std::wstring& name = L"");

/// How the elements of a window are combined.
enum class PoolingType
{
    Max,
    Average,
};

/// Takes the maximum or the average of each window, for each channel. A window of NDShape::Unknown() covers the whole
/// image. `ceilOutDim` keeps a last window that overhangs the edge, and `includePad` makes an average count the
/// padding.
CNTK_API FunctionPtr Pooling(const Variable& operand, PoolingType poolingType, const NDShape& poolingWindowShape,
                             const NDShape& strides = {1}, const std::vector<bool>& autoPadding = {false},
                             bool ceilOutDim = false, bool includePad = false, const std::wstring& name = L"");

/// Works like the overload above, with explicit amounts of padding.
CNTK_API FunctionPtr Pooling(const Variable& operand, PoolingType poolingType, const NDShape& poolingWindowShape,
                             const NDShape& strides, const std::vector<size_t>& lowerPad,
                             const std::vector<size_t>& upperPad, bool ceilOutDim = false, bool includePad = false,
                             const std::wstring& name = L"");

/// Reverses a max pooling of `poolingInput` with these settings. Each element of `operand` goes to the position of its
/// window's maximum, and the other positions are 0. `unpoolingType` must be Max.
CNTK_API FunctionPtr Unpooling(const Variable& operand, const Variable& poolingInput, PoolingType unpoolingType,
                               const NDShape& unpoolingWindowShape, const NDShape& strides = {1},
                               const std::vector<bool>& autoPadding = {false}, const std::wstring& name = L"");

// Regions and rearrangements.

/// Max-pools each region of interest down to `roiOutputShape`, a width and a height. `rois` is 4 x regions, holding
/// left, top, right and bottom, which `spatialScale` converts to pixels of `operand`. The result is `roiOutputShape` x
/// channels x regions. `poolingType` must be Max.
CNTK_API FunctionPtr ROIPooling(const Variable& operand, const Variable& rois, PoolingType poolingType,
                                const NDShape& roiOutputShape, double spatialScale, const std::wstring& name = L"");

/// Cuts a region with the width and height of `nodeReferent` out of `nodeInput`, starting at the given offsets.
CNTK_API FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, size_t offsetX, size_t offsetY,
                          const std::wstring& name = L"");

/// Works like the overload above, but finds the offsets at which the two line up in an image that both are computed
/// from.
CNTK_API FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, const std::wstring& name = L"");

/// Finds the offsets as the overload above does, treating `ancestorInput` and `ancestorReferent` as the same image.
CNTK_API FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, const Variable& ancestorInput,
                          const Variable& ancestorReferent, const std::wstring& name = L"");

/// Moves channels into squares of b x b pixels, where b is `blockSize`: w x h x (c * b * b) becomes (w * b) x (h * b) x
/// c.
CNTK_API FunctionPtr DepthToSpace(const Variable& operand, size_t blockSize, const std::wstring& name = L"");

/// Reverses DepthToSpace. The width and the height must be multiples of `blockSize`.
CNTK_API FunctionPtr SpaceToDepth(const Variable& operand, size_t blockSize, const std::wstring& name = L"");

// Normalization.

/// Computes scale * (operand - mean) / sqrt(variance + epsilon) + bias, with statistics for each channel if `spatial`
/// is set, and otherwise for each element. Training takes the statistics of this rank's share of the minibatch (see
/// DataParallelOptions to use all ranks), and updates the running statistics, which inference uses. These have the
/// shape of `scale`, except for the scalar `runningCount`. Despite its name, `runningInvStd` holds the variance.
///
/// `normalizationTimeConstant` is the memory of the running statistics, in samples: 0 keeps only the last minibatch,
/// and a negative value averages over all samples. `blendTimeConstant` is the number of samples that the running
/// statistics count for during training. `useCuDNNEngine` and `disableRegularization` are saved, but have no effect.
CNTK_API FunctionPtr BatchNormalization(const Variable& operand, const Variable& scale, const Variable& bias,
                                        const Variable& runningMean, const Variable& runningInvStd,
                                        const Variable& runningCount, bool spatial,
                                        double normalizationTimeConstant = 0, double blendTimeConstant = 0,
                                        double epsilon = 0.00001, bool useCuDNNEngine = true,
                                        bool disableRegularization = false, const std::wstring& name = L"");

/// Computes x / (bias + alpha * m)^beta, where m is the mean of x^2 over 2 * `depthRadius` + 1 neighbouring channels.
CNTK_API FunctionPtr LocalResponseNormalization(const Variable& operand, size_t depthRadius, double bias, double alpha,
                                                double beta, const std::wstring& name = L"");

/// Subtracts the mean and, with `doVarianceScaling`, divides by the standard deviation plus `epsilon`, which by default
/// is 1e-5. The statistics are those of each channel of a sample or, with `useStatsAcrossChannels`, of the whole
/// sample.
CNTK_API FunctionPtr MeanVarianceNormalization(const Variable& operand, double epsilon,
                                               bool useStatsAcrossChannels = false, bool doVarianceScaling = true,
                                               const std::wstring& name = L"");

inline FunctionPtr MeanVarianceNormalization(const Variable& operand, bool useStatsAcrossChannels = false,
                                             bool doVarianceScaling = true, const std::wstring& name = L"")
{
    return MeanVarianceNormalization(operand, 0.00001, useStatsAcrossChannels, doVarianceScaling, name);
}

/// Computes (operand - mean) * invStdDev. Views, such as those from ComputeInputPerDimMeansAndInvStdDevs, become
/// constants that share their storage.
CNTK_API FunctionPtr PerDimMeanVarianceNormalize(const Variable& operand, const Variable& mean,
                                                 const Variable& invStdDev, const std::wstring& name = L"");

inline FunctionPtr PerDimMeanVarianceNormalize(const Variable& operand, const NDArrayViewPtr& mean,
                                               const NDArrayViewPtr& invStdDev, const std::wstring& name = L"")
{
    const Constant meanConstant(mean);
    const Constant invStdDevConstant(invStdDev);
    return PerDimMeanVarianceNormalize(operand, meanConstant, invStdDevConstant, name);
}

/// Computes operand * scaler + bias, where `biases` has one bias for each channel.
CNTK_API FunctionPtr ImageScaler(const Variable& operand, float scaler, std::vector<float> biases,
                                 const std::wstring& name = L"");

namespace Internal
{
/// Builds the node behind Convolution or, with `transpose`, ConvolutionTranspose. Only the latter needs `outputShape`.
CNTK_API FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                 const std::vector<bool>& sharing, const std::vector<bool>& autoPadding,
                                 const NDShape& dilation, bool transpose, const NDShape& outputShape, size_t groups,
                                 size_t maxTempMemSizeInSamples, const std::wstring& name = L"");

/// Works like the overload above, with explicit amounts of padding.
CNTK_API FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                 const std::vector<bool>& sharing, const std::vector<size_t>& lowerPad,
                                 const std::vector<size_t>& upperPad, const NDShape& dilation, bool transpose,
                                 const NDShape& outputShape, size_t groups, size_t maxTempMemSizeInSamples,
                                 const std::wstring& name = L"");

/// This is the same as Convolution with a `reductionRank` of 0.
CNTK_API FunctionPtr SpatialConvolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides,
                                        const std::vector<bool>& sharing, const std::vector<bool>& autoPadding,
                                        const NDShape& dilation, size_t maxTempMemSizeInSamples,
                                        const std::wstring& name = L"");

/// Gives the length that each sequence has after a sequential convolution. `transpose` must be false.
CNTK_API FunctionPtr ConvolutionSequenceShape(const Variable& convolutionMap, const Variable& operand,
                                              const NDShape& strides, const std::vector<bool>& sharing,
                                              const std::vector<bool>& autoPadding, const NDShape& dilation,
                                              bool transpose, const NDShape& outputShape, size_t groups,
                                              size_t maxTempMemSizeInSamples, const std::wstring& name = L"");

/// Works like ConvolutionSequenceShape for a `reductionRank` of 0.
CNTK_API FunctionPtr SpatialConvolutionSequenceShape(const Variable& convolutionMap, const Variable& operand,
                                                     const NDShape& strides, const std::vector<bool>& sharing,
                                                     const std::vector<bool>& autoPadding, const NDShape& dilation,
                                                     size_t maxTempMemSizeInSamples, const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
