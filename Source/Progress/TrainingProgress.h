// The running sums that a trainer shows its progress writers.
#pragma once

#include "Lockstep/Distributed.h"
#include "Lockstep/Progress.h"
#include "Tensor/Storage.h"

namespace lockstep
{
class TrainingProgress
{
public:
    TrainingProgress(const std::unordered_set<CNTK::ProgressWriterPtr>& writers, bool hasMetric,
                     const DeviceDescriptor& device);

    /// Adds an update over `samples`, of which this rank had `ownSamples`. `criteria` holds the sums of the loss and
    /// the metric.
    void Add(size_t samples, size_t ownSamples, const Storage& criteria);

    /// Writes a summary and starts again from zero. `aggregator`, unless it is null, first sums over the ranks if it
    /// needs to.
    void Summarize(CNTK::DistributedLearner* aggregator);

private:
    std::vector<CNTK::ProgressWriterPtr> m_writers;
    std::shared_ptr<Storage> m_sums; // They stay on the device, so a step waits for the device only if it is written.
    CNTK::ValuePtr m_loss;
    CNTK::ValuePtr m_metric;
    size_t m_unsyncedSamples = 0;
};
} // namespace lockstep
