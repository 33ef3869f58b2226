// Operators on images: windows and normalization.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// Windows. An image is width x height x channels. A list with too few entries repeats its last one.

/// `convolutionMap` is width x height x (input channels / groups) x output channels.
CNTK_API FunctionPtr Convolution(const Variable& convolutionMap, const Variable& operand, const NDShape& strides = {1},
                                 const std::vector<bool>& sharing = {true},
                                 const std::vector<bool>& autoPadding = {true}, const NDShape& dilation = {1},
                                 size_t reductionRank = 1, size_t groups = 1, size_t maxTempMemSizeInSamples = 0,
                                 bool sequential = false, const std::wstring& name = L"");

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

/// Not supported yet.
CNTK_API FunctionPtr BatchNormalization(const Variable& operand, const Variable& scale, const Variable& bias,
                                        const Variable& runningMean, const Variable& runningInvStd,
                                        const Variable& runningCount, bool spatial,
                                        double normalizationTimeConstant = 0, double blendTimeConstant = 0,
                                        double epsilon = 0.00001, bool useCuDNNEngine = true,
                                        bool disableRegularization = false, const std::wstring& name = L"");
} // namespace CNTK
