// Learners that train one model on several workers.
#pragma once

#include "Lockstep/Learners.h"
#include "Lockstep/Workers.h"

#include <chrono>

namespace CNTK
{
/// One worker's figures for a minibatch. A distributed update replaces them with those of all workers.
struct MinibatchInfo
{
    bool atEndOfData;
    bool atEndOfSweep;
    size_t numberOfSamples;
    NDArrayViewPtr trainingLossValue;
    NDArrayViewPtr evalCriterionValue;

    bool IsEmpty() const { return numberOfSamples == 0; }
};

/// Wraps a learner that does the local update.
class CNTK_API DistributedLearner : public Learner
{
public:
    DistributedLearner(const DistributedLearner&) = delete;
    DistributedLearner& operator=(const DistributedLearner&) = delete;
    ~DistributedLearner() override = default;

    /// Returns false when no worker had data. The gradients of a worker without samples are not read.
    virtual bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradientValues, MinibatchInfo& minibatch) = 0;

    bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradientValues, size_t minibatchSampleCount,
                bool sweepEnd) override
    {
        MinibatchInfo info{false, sweepEnd, minibatchSampleCount, nullptr, nullptr};
        return Update(gradientValues, info);
    }

    using Learner::Update;

    virtual DistributedCommunicatorPtr GetCommunicator() const { return m_communicator; }
    virtual size_t ParallelizationAfter() { return m_distributeAfterSamples; }

    /// What a training session multiplies its minibatch size by.
    virtual size_t MinibatchSizeScaleFactor() { return 1; }

    /// For a learner whose updates leave the loss and the metric local: sums those of a summary over the workers.
    virtual void DoAggregateMetricsIfNeeded(NDArrayViewPtr& /*loss*/, NDArrayViewPtr& /*metric*/) {}

    /// Of a trainer's learners, the one whose loss, metric and counts it reports. By default that is the first.
    void SetAsMetricAggregator() { m_metricAggregator = true; }
    bool IsMetricAggregator() const { return m_metricAggregator; }

    void ResetLearningRate(const LearningRateSchedule& schedule) override { m_learner->ResetLearningRate(schedule); }
    double LearningRate() const override { return m_learner->LearningRate(); }
    void ResetSmoothedGradients() override { m_learner->ResetSmoothedGradients(); }

protected:
    DistributedLearner(DistributedCommunicatorPtr communicator, LearnerPtr learner, size_t distributeAfterSamples);

    const LearnerPtr m_learner;
    const DistributedCommunicatorPtr m_communicator;
    const size_t m_distributeAfterSamples;
    bool m_metricAggregator = false;
};

/// Sums gradients over the workers, which then all make the same update. Before the first step it copies rank 0's
/// parameters to the others. Until it has seen `distributeAfterSamples` it sums nothing, so give every worker the
/// whole minibatch.
CNTK_API DistributedLearnerPtr CreateDataParallelDistributedLearner(DistributedCommunicatorPtr communicator,
                                                                    LearnerPtr learner, size_t distributeAfterSamples,
                                                                    bool useAsyncBufferedParameterUpdate = false);

/// Also sums in a few bits an element. A view is taken as a matrix whose columns run along its first axis. Each worker
/// rounds every column, and the worker that owns the column's stripe adds these up and rounds the sum again.
class CNTK_API QuantizedDistributedCommunicator : public DistributedCommunicator
{
public:
    /// The residues are what the two roundings lost in the previous call, and are added back. Residues that are absent
    /// or null count as zeros, and results that are absent or null are made.
    virtual void QuantizedAggregate(const std::vector<NDArrayViewPtr>& inValues,
                                    const std::vector<NDArrayViewPtr>& valueQuantizationResidues,
                                    const std::vector<NDArrayViewPtr>& stripeQuantizationResidues,
                                    std::vector<NDArrayViewPtr>& aggregatedOutputs,
                                    std::vector<NDArrayViewPtr>& newQuantizationResidues,
                                    std::vector<NDArrayViewPtr>& newStripeQuantizationResidues,
                                    const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers) = 0;

    virtual void QuantizedAggregateInPlace(std::vector<NDArrayViewPtr>& inValues,
                                           std::vector<NDArrayViewPtr>& valueQuantizationResidues,
                                           std::vector<NDArrayViewPtr>& stripeQuantizationResidues,
                                           const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers) = 0;

protected:
    QuantizedDistributedCommunicator() = default;
};

/// Over the workers of InitializeDistributed. The bits are a power of two, up to the size of an element. One bit is
/// the sign with `zeroThresholdFor1Bit`, and else tells the side of the column's mean. Without
/// `useQuantizationForSelfStripe`, a worker's own term of its stripe is not rounded.
CNTK_API QuantizedDistributedCommunicatorPtr QuantizedMPICommunicator(bool zeroThresholdFor1Bit,
                                                                      bool useQuantizationForSelfStripe,
                                                                      size_t numQuantizationBits);

/// The data-parallel learner with quantized sums: at one bit, 1-bit SGD. Saving a checkpoint clears the residues.
CNTK_API DistributedLearnerPtr CreateQuantizedDataParallelDistributedLearner(
    QuantizedDistributedCommunicatorPtr communicator, LearnerPtr learner, size_t distributeAfterSamples,
    bool useAsyncBufferedParameterUpdate = false);

/// Each worker trains alone on its part of `blockSize` samples. Then the sum of their changes, times
/// `blockLearningRate`, goes through a momentum that falls to 1/e in `blockMomentumAsTimeConstant` samples. A constant
/// of 0 and a rate of 1 / workers is plain model averaging.
///
/// Unless a session or a reader's last minibatch ends the training, end it with an empty map of arguments, or
/// Update(0), on every worker: that call waits for the others, merges the last block and returns false. Saving a
/// checkpoint merges too.
CNTK_API DistributedLearnerPtr CreateBlockMomentumDistributedLearner(
    DistributedCommunicatorPtr communicator, LearnerPtr learner, size_t distributeAfterSamples, size_t blockSize,
    double blockMomentumAsTimeConstant, bool useNestrovMomentum = true, bool resetSGDMomentumAfterAggregation = true,
    double blockLearningRate = 1.0);

/// With a momentum of 1 - 1 / workers for a block.
CNTK_API DistributedLearnerPtr CreateBlockMomentumDistributedLearner(DistributedCommunicatorPtr communicator,
                                                                     LearnerPtr learner, size_t distributeAfterSamples,
                                                                     size_t blockSize, bool useNestrovMomentum = true,
                                                                     bool resetSGDMomentumAfterAggregation = true,
                                                                     double blockLearningRate = 1.0);

enum class GradientAveraging
{
    BySamples, ///< Every sample weighs the same, as in one process.
    ByWorkers, ///< The mean gradient of every worker that has samples weighs the same.
};

enum class GradientCompression
{
    None,
    BFloat16, ///< Gradients are rounded to 8 significant bits for the way. The workers still get identical sums.
};

struct DataParallelOptions
{
    GradientAveraging averaging = GradientAveraging::BySamples;

    /// The longest wait for the other workers. Zero means LOCKSTEP_TIMEOUT seconds or, if that is unset, 30 minutes.
    std::chrono::duration<double> timeout{0};

    /// Each worker keeps only its share of a built-in learner's state, and updates only that share of the weights.
    /// The numbers and the checkpoints are the same, but all workers must call CreateCheckpoint together.
    bool shardUpdate = false;

    GradientCompression compression = GradientCompression::None;

    /// Batch normalization takes its statistics over the samples of all workers, as it does in one process.
    bool synchronizeBatchNormalization = false;
};

namespace Learners
{
/// CreateDataParallelDistributedLearner over the workers of InitializeDistributed.
CNTK_API DistributedLearnerPtr DataParallelDistributedLearner(const LearnerPtr& learner,
                                                              const DataParallelOptions& options = {});

/// The same with a warm-up, and over `communicator` unless that is null.
CNTK_API DistributedLearnerPtr DataParallelDistributedLearner(const LearnerPtr& learner,
                                                              const DataParallelOptions& options,
                                                              size_t distributeAfterSamples,
                                                              const DistributedCommunicatorPtr& communicator = nullptr);
} // namespace Learners

using Learners::DataParallelDistributedLearner; // NOLINT(misc-unused-using-decls): for programs
} // namespace CNTK
