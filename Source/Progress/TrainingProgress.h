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

    /// After an update over `samples`, of which this rank had `ownSamples`. `criteria` holds the two sums.
    void Add(size_t samples, size_t ownSamples, const Storage& criteria);

    /// `aggregator` may be null.
    void Summarize(CNTK::DistributedLearner* aggregator);

private:
    std::vector<CNTK::ProgressWriterPtr> m_writers;
    std::shared_ptr<Storage> m_sums; // On the device, so that only a write waits for it.
    CNTK::ValuePtr m_loss;
    CNTK::ValuePtr m_metric;
    size_t m_unsyncedSamples = 0;
};
} // namespace lockstep
