// Operators along a sequence axis. Documentation/Sequences.md explains them.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
CNTK_API FunctionPtr PastValue(const Variable& operand, const Variable& initialState, size_t offset = 1,
                               const std::wstring& name = L"");
CNTK_API FunctionPtr FutureValue(const Variable& operand, const Variable& initialState, size_t offset = 1,
                                 const std::wstring& name = L"");

inline FunctionPtr PastValue(const Variable& operand, size_t offset = 1, const std::wstring& name = L"")
{
    return PastValue(operand, Constant::Scalar(0.0F), offset, name);
}

inline FunctionPtr FutureValue(const Variable& operand, size_t offset = 1, const std::wstring& name = L"")
{
    return FutureValue(operand, Constant::Scalar(0.0F), offset, name);
}

CNTK_API FunctionPtr OptimizedRNNStack(const Variable& operand, const Variable& weights, size_t hiddenSize,
                                       size_t numLayers, bool bidirectional = false,
                                       const std::wstring& recurrentOp = L"lstm", const std::wstring& name = L"");
CNTK_API FunctionPtr ToSequence(const Variable& operand, const std::wstring& sequenceAxisNamePrefix,
                                const std::wstring& name = L"");
CNTK_API FunctionPtr ToSequence(const Variable& operand, const Variable& sequenceLengths,
                                const std::wstring& sequenceAxisNamePrefix, const std::wstring& name = L"");
CNTK_API FunctionPtr ToSequenceLike(const Variable& operand, const Variable& dynamicAxesLike,
                                    const std::wstring& name = L"");
CNTK_API FunctionPtr EditDistanceError(const Variable& prediction, const Variable& labels, float substitutionPenalty,
                                       float deletionPenalty, float insertionPenalty, bool squashInputs,
                                       const std::vector<size_t>& tokensToIgnore, const std::wstring& name = L"");
CNTK_API FunctionPtr ForwardBackward(const Variable& graph, const Variable& features, size_t blankTokenId,
                                     int delayConstraint, const std::wstring& name = L"");
CNTK_API FunctionPtr LabelsToGraph(const Variable& labels, const std::wstring& name = L"");

/// Lattice training is out of scope.
CNTK_API FunctionPtr LatticeSequenceWithSoftmax(
    const Variable& labels, const Variable& prediction, const Variable& scaledLogLikelihood, const Variable& lattice,
    const std::wstring& symbolListPath, const std::wstring& phonePath, const std::wstring& stateListPath,
    const std::wstring& transitionProbabilityPath, const std::wstring& configFilePath, float smoothingWeight,
    float frameDropThreshold, bool doReferenceAlign, bool gammarUsesMBR, float gammarAMF, float gammarLMF,
    float gammarBMMIFactor, float gammarWordPenalty, const std::wstring& name = L"");

namespace Sequence
{
CNTK_API FunctionPtr IsFirst(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr IsLast(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr First(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Last(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceSum(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceMax(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Softmax(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Slice(const Variable& operand, int beginIndex, int endIndex, const std::wstring& name = L"");
CNTK_API FunctionPtr Where(const Variable& condition, const std::wstring& name = L"");
CNTK_API FunctionPtr Gather(const Variable& operand, const Variable& condition, const std::wstring& name = L"");
CNTK_API FunctionPtr Gather(const Variable& operand, const Variable& condition,
                            const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                            const std::wstring& name = L"");
CNTK_API FunctionPtr Scatter(const Variable& operand, const Variable& condition, const std::wstring& name = L"");
CNTK_API FunctionPtr Scatter(const Variable& operand, const Variable& condition,
                             const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                             const std::wstring& name = L"");
CNTK_API FunctionPtr BroadcastAs(const Variable& operand, const Variable& broadcastAs, const std::wstring& name = L"");
CNTK_API FunctionPtr Unpack(const Variable& operand, double paddingValue, bool supressMaskOutput,
                            const std::wstring& name = L"");
} // namespace Sequence

namespace Internal
{
CNTK_API FunctionPtr IsWithin(const Variable& operand, int offset, const std::wstring& name = L"");
CNTK_API FunctionPtr PackedIndex(const Variable& operand, const Variable& index, const std::wstring& name = L"");
CNTK_API FunctionPtr GatherPacked(const Variable& operand, const Variable& packedIndex, const std::wstring& name = L"");
CNTK_API FunctionPtr ScatterPacked(const Variable& operand, const Variable& packedIndex, const Variable& condition,
                                   const std::wstring& name = L"");
CNTK_API FunctionPtr Where(const Variable& condition,
                           const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                           const std::wstring& name = L"");
CNTK_API FunctionPtr Gather(const Variable& operand, const Variable& condition, const std::wstring& name = L"");
CNTK_API FunctionPtr Gather(const Variable& operand, const Variable& condition,
                            const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                            const std::wstring& name = L"");
CNTK_API FunctionPtr Scatter(const Variable& operand, const Variable& condition, const std::wstring& name = L"");
CNTK_API FunctionPtr Scatter(const Variable& operand, const Variable& condition,
                             const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                             const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
