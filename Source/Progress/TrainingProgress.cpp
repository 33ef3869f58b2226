#include "Progress/TrainingProgress.h"

#include "Lockstep/Value.h"
#include "Runtime/Execution.h"

namespace lockstep
{
TrainingProgress::TrainingProgress(const std::unordered_set<CNTK::ProgressWriterPtr>& writers, bool hasMetric,
                                   const DeviceDescriptor& device)
    : m_writers(writers.begin(), writers.end()), m_sums(Storage::Zeros(2 * sizeof(double), device))
{
    const auto sum = [&](size_t index) {
        return std::make_shared<CNTK::Value>(
            ViewOfStorage(DataType::Double, NDShape(), m_sums, index * sizeof(double)));
    };
    m_loss = sum(0);
    m_metric = hasMetric ? sum(1) : nullptr;
}

void TrainingProgress::Add(size_t samples, size_t ownSamples, const Storage& criteria)
{
    if (samples == 0)
        return;
    BackendFor(m_sums->Device()).ScaleAndAdd(DataType::Double, 2, 1, m_sums->Data(), criteria.Data());
    m_unsyncedSamples += samples;
    if (samples > ownSamples)
    {
        for (const CNTK::ProgressWriterPtr& writer : m_writers)
            writer->UpdateDistributedSync(m_unsyncedSamples, nullptr);
        m_unsyncedSamples = 0;
    }
    for (const CNTK::ProgressWriterPtr& writer : m_writers)
        writer->UpdateTraining(samples, m_loss, m_metric);
}

void TrainingProgress::Summarize(CNTK::DistributedLearner* aggregator)
{
    if (aggregator)
    {
        NDArrayViewPtr loss = m_loss->Data();
        NDArrayViewPtr metric = m_metric ? m_metric->Data() : nullptr;
        aggregator->DoAggregateMetricsIfNeeded(loss, metric);
    }
    for (const CNTK::ProgressWriterPtr& writer : m_writers)
        writer->WriteTrainingSummary(m_loss, m_metric);
    m_sums->Clear();
}
} // namespace lockstep
