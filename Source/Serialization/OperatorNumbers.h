// The numbers under which CNTK's model files store operators.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace lockstep
{
/// An operator's number is its index. The list is CNTK 2.7's and never grows: other operators are saved by name.
// clang-format off
inline constexpr auto NumberedOperators = std::to_array<std::wstring_view>({
    L"Negate", L"Sigmoid", L"Tanh", L"ReLU", L"Exp", L"Log", L"Sqrt", L"Floor", L"Abs", L"Reciprocal", L"Softmax",
    L"Hardmax", L"TransposeAxes", L"Where", L"Slice", L"Dropout", L"Reshape", L"Pooling", L"SumAll", L"Plus", L"Minus",
    L"ElementTimes", L"Equal", L"NotEqual", L"Less", L"LessEqual", L"Greater", L"GreaterEqual", L"PackedIndex",
    L"GatherPacked", L"ScatterPacked", L"Times", L"TransposeTimes", L"Convolution", L"SquaredError",
    L"CrossEntropyWithSoftmax", L"ClassificationError", L"PastValue", L"FutureValue", L"ReduceElements",
    L"BatchNormalization", L"Clip", L"Select", L"Splice", L"Combine", L"RandomSample",
    L"RandomSampleInclusionFrequency", L"ROIPooling", L"Logistic", L"OptimizedRNNStack", L"ReconcileDynamicAxis",
    L"LogSoftmax", L"LogPlus", L"CosDistance", L"Sin", L"Cos", L"Pass", L"Block", L"Unpooling", L"LambdaRank", L"NDCG",
    L"EditDistanceError", L"NoOp", L"LabelsToGraph", L"StopGradient", L"ELU", L"ForwardBackward",
    L"CosDistanceWithNegativeSamples", L"OneHotOp", L"Pow", L"ToSequenceOp", L"ToSequenceLikeOp", L"UnpackSequenceOp",
    L"Assign", L"Gather", L"StableSigmoid", L"RandomDistribution", L"Sinh", L"Cosh", L"UnpackBatchAxis", L"ToBatchAxis",
    L"Asin", L"Acos", L"Pad", L"Crop", L"Atanh", L"Asinh", L"TopK", L"Squeeze", L"ConstantOp",
    L"LatticeSequenceWithSoftmax", L"Cast", L"EyeLikeOp", L"CustomProxyOp", L"StraightThrough", L"Tan", L"Atan",
    L"ConvolutionSequenceShape"});
// clang-format on

/// Returns the size of the list if CNTK has no such operator.
constexpr size_t OperatorNumber(std::wstring_view opName)
{
    return static_cast<size_t>(std::ranges::find(NumberedOperators, opName) - NumberedOperators.begin());
}

inline constexpr size_t BlockNumber = OperatorNumber(L"Block");
} // namespace lockstep
