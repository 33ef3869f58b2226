// The primitive operators that CNTK has. Model files store their places in this list.
#pragma once

#include <array>
#include <cstdint>

// clang-format off
#define LOCKSTEP_OP_CODES(X) \
    X(Negate) X(Sigmoid) X(Tanh) X(ReLU) X(Exp) X(Log) X(Sqrt) X(Floor) X(Abs) X(Reciprocal) X(Softmax) X(Hardmax) \
    X(TransposeAxes) X(Where) X(Slice) X(Dropout) X(Reshape) X(Pooling) X(SumAll) X(Plus) X(Minus) X(ElementTimes) \
    X(Equal) X(NotEqual) X(Less) X(LessEqual) X(Greater) X(GreaterEqual) X(PackedIndex) X(GatherPacked) \
    X(ScatterPacked) X(Times) X(TransposeTimes) X(Convolution) X(SquaredError) X(CrossEntropyWithSoftmax) \
    X(ClassificationError) X(PastValue) X(FutureValue) X(ReduceElements) X(BatchNormalization) X(Clip) X(Select) \
    X(Splice) X(Combine) X(RandomSample) X(RandomSampleInclusionFrequency) X(ROIPooling) X(Logistic) \
    X(OptimizedRNNStack) X(ReconcileDynamicAxis) X(LogSoftmax) X(LogPlus) X(CosDistance) X(Sin) X(Cos) X(Pass) \
    X(Block) X(Unpooling) X(LambdaRank) X(NDCG) X(EditDistanceError) X(NoOp) X(LabelsToGraph) X(StopGradient) X(ELU) \
    X(ForwardBackward) X(CosDistanceWithNegativeSamples) X(OneHotOp) X(Pow) X(ToSequenceOp) X(ToSequenceLikeOp) \
    X(UnpackSequenceOp) X(Assign) X(Gather) X(StableSigmoid) X(RandomDistribution) X(Sinh) X(Cosh) \
    X(UnpackBatchAxis) X(ToBatchAxis) X(Asin) X(Acos) X(Pad) X(Crop) X(Atanh) X(Asinh) X(TopK) X(Squeeze) \
    X(ConstantOp) X(LatticeSequenceWithSoftmax) X(Cast) X(EyeLikeOp) X(CustomProxyOp) X(StraightThrough) X(Tan) \
    X(Atan) X(ConvolutionSequenceShape)
// clang-format on

namespace lockstep
{
#define LOCKSTEP_ENUMERATOR(name) name,
enum class OpCode : uint8_t
{
    LOCKSTEP_OP_CODES(LOCKSTEP_ENUMERATOR)
};
#undef LOCKSTEP_ENUMERATOR

/// What Function::OpName gives, by code.
#define LOCKSTEP_NAME(name) L"" #name,
inline constexpr std::array OpNames{LOCKSTEP_OP_CODES(LOCKSTEP_NAME)};
#undef LOCKSTEP_NAME
} // namespace lockstep
