// Losses and metrics.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// These have a result for each sample.

/// The sum of squared differences over a sample.
CNTK_API FunctionPtr SquaredError(const Variable& prediction, const Variable& targets, const std::wstring& name = L"");

/// Of each probability in `prediction`, without a sum.
CNTK_API FunctionPtr BinaryCrossEntropy(const Variable& prediction, const Variable& targets,
                                        const std::wstring& name = L"");

/// `prediction` holds unnormalized scores along `axis`, and `labels` a distribution.
CNTK_API FunctionPtr CrossEntropyWithSoftmax(const Variable& prediction, const Variable& labels, const Axis& axis,
                                             const std::wstring& name = L"");

inline FunctionPtr CrossEntropyWithSoftmax(const Variable& prediction, const Variable& labels,
                                           const std::wstring& name = L"")
{
    return CrossEntropyWithSoftmax(prediction, labels, Axis(0), name);
}

/// 1 where the highest score is not the label, else 0. With a `topN` above 1 it is one number for the minibatch: how
/// many labels are not among the `topN` highest scores.
CNTK_API FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels, size_t topN,
                                         const Axis& axis, const std::wstring& name = L"");

inline FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels, size_t topN,
                                       const std::wstring& name = L"")
{
    return ClassificationError(prediction, labels, topN, Axis(0), name);
}

inline FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels, const Axis& axis,
                                       const std::wstring& name = L"")
{
    return ClassificationError(prediction, labels, 1, axis, name);
}

inline FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels,
                                       const std::wstring& name = L"")
{
    return ClassificationError(prediction, labels, Axis(0), name);
}

/// The cosine of the angle between two samples.
CNTK_API FunctionPtr CosineDistance(const Variable& leftOperand, const Variable& rightOperand,
                                    const std::wstring& name = L"");

/// The cosine with the right operand's own sample, and then with those that come `shiftWindow`, `shiftWindow + 1` and
/// so on after it, going round the minibatch, or a rank's share of it.
CNTK_API FunctionPtr CosineDistanceWithNegativeSamples(const Variable& leftOperand, const Variable& rightOperand,
                                                       size_t shiftWindow, size_t numberOfNegativeSamples,
                                                       const std::wstring& name = L"");

/// Noise-contrastive estimation, which stands in for a cross-entropy over many classes. `weights` is
/// [inputs x classes] and `biases` is [1 x classes].
CNTK_API FunctionPtr NCELoss(const Variable& weights, const Variable& biases, const Variable& inputs,
                             const Variable& labels, const Constant& noiseWeights, size_t numSamples,
                             bool allowDuplicates = true, unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                             const std::wstring& name = L"");

// These have one result for the minibatch, or for a rank's share of it.

/// The weighted mean, times the number of samples. As in CNTK, its gradient is that of the weighted sum.
CNTK_API FunctionPtr WeightedBinaryCrossEntropy(const Variable& prediction, const Variable& targets,
                                                const Variable& weights, const std::wstring& name = L"");

/// Neighbouring samples with the same `groupId` are the answers to one query, and must come by falling gain. The
/// results are the mean of 1 - NDCG, and of NDCG at 1, over the queries, in percent and times the number of samples.
/// Time and memory grow with the square of the minibatch size. LambdaRank's gradient is its own, however it is scaled.
CNTK_API FunctionPtr LambdaRank(const Variable& prediction, const Variable& gains, const Variable& groupId,
                                const std::wstring& name = L"");
CNTK_API FunctionPtr NDCGAt1(const Variable& prediction, const Variable& gains, const Variable& groupId,
                             const std::wstring& name = L"");

namespace Internal
{
/// The last two operands are constant scalars.
CNTK_API FunctionPtr CosineDistanceWithNegativeSamples(const Variable& leftOperand, const Variable& rightOperand,
                                                       const Variable& shiftWindow,
                                                       const Variable& numberOfNegativeSamples,
                                                       const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
