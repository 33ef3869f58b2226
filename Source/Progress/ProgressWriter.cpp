// Counts updates, and decides which of them to write.
#include "Lockstep/Progress.h"
#include "Lockstep/Value.h"

namespace CNTK
{
class ProgressWriter::Meter
{
public:
    /// Each pair holds the value of a running total at the previous write, and its current value.
    struct Window
    {
        std::pair<size_t, size_t> samples;
        std::pair<size_t, size_t> updates;
        std::pair<double, double> loss;
        std::pair<double, double> metric;
    };

    struct Summary
    {
        size_t samples;
        size_t updates;
        size_t number;
        double loss;
        double metric;
        size_t milliseconds;
    };

    Meter(size_t frequency, size_t firstUpdates) : m_frequency(frequency), m_firstUpdates(firstUpdates) {}

    /// Returns whether the frequency asks for a write.
    bool Count(size_t samples)
    {
        if (samples == 0)
            return false;
        m_window.samples.second += samples;
        ++m_totalUpdates;
        const size_t update = ++m_window.updates.second;
        return m_frequency == 0 ? (update & (update + 1)) == 0 : update % m_frequency == 0 || update <= m_firstUpdates;
    }

    Window CloseWindow(const ValuePtr& loss, const ValuePtr& metric)
    {
        if (loss)
            m_window.loss.second = loss->AsScalar<double>();
        if (metric)
            m_window.metric.second = metric->AsScalar<double>();
        const auto fromNow = [](const auto& total) { return std::pair(total.second, total.second); };
        return std::exchange(m_window, {fromNow(m_window.samples), fromNow(m_window.updates), fromNow(m_window.loss),
                                        fromNow(m_window.metric)});
    }

    Summary Summarize(const ValuePtr& loss, const ValuePtr& metric)
    {
        const Window all = m_window.samples.second == 0 ? m_window : CloseWindow(loss, metric);
        const auto now = std::chrono::steady_clock::now();
        const auto elapsed = std::chrono::duration_cast<std::chrono::milliseconds>(now - std::exchange(m_start, now));
        m_window = {};
        return {all.samples.second, all.updates.second, ++m_summaries,
                all.loss.second,    all.metric.second,  static_cast<size_t>(elapsed.count())};
    }

    void Resume(size_t updates, size_t summaries)
    {
        m_totalUpdates = std::max(m_totalUpdates, updates);
        m_summaries = std::max(m_summaries, summaries);
    }

    size_t UnwrittenSamples() const { return m_window.samples.second - m_window.samples.first; }
    size_t TotalUpdates() const { return m_totalUpdates; }

private:
    size_t m_frequency;
    size_t m_firstUpdates;
    Window m_window{};
    size_t m_totalUpdates = 0;
    size_t m_summaries = 0;
    std::chrono::steady_clock::time_point m_start = std::chrono::steady_clock::now();
};

ProgressWriter::ProgressWriter(size_t trainingUpdateWriteFrequency, size_t trainingFirstUpdatesToWrite,
                               size_t testUpdateWriteFrequency, size_t testFirstUpdatesToWrite,
                               size_t distributedSyncUpdateWriteFrequency, size_t distributedSyncFirstUpdatesToWrite)
    : m_training(std::make_unique<Meter>(trainingUpdateWriteFrequency, trainingFirstUpdatesToWrite)),
      m_test(std::make_unique<Meter>(testUpdateWriteFrequency, testFirstUpdatesToWrite)),
      m_distributedSync(
          std::make_unique<Meter>(distributedSyncUpdateWriteFrequency, distributedSyncFirstUpdatesToWrite))
{
}

ProgressWriter::~ProgressWriter() = default;

size_t ProgressWriter::TotalTrainingUpdates() const
{
    return m_training->TotalUpdates();
}

size_t ProgressWriter::TotalTestUpdates() const
{
    return m_test->TotalUpdates();
}

void ProgressWriter::ResumeCounts(size_t trainingUpdates, size_t trainingSummaries, size_t testSummaries)
{
    m_training->Resume(trainingUpdates, trainingSummaries);
    m_test->Resume(0, testSummaries);
}

void ProgressWriter::UpdateTraining(size_t numSamples, const ValuePtr& accumulatedLoss,
                                    const ValuePtr& accumulatedMetric)
{
    if (m_training->Count(numSamples) || (numSamples != 0 && WantsTrainingUpdate(m_training->UnwrittenSamples())))
    {
        const Meter::Window window = m_training->CloseWindow(accumulatedLoss, accumulatedMetric);
        OnWriteTrainingUpdate(window.samples, window.updates, window.loss, window.metric);
    }
    OnTrainingUpdateEnd();
}

void ProgressWriter::UpdateTest(size_t numSamples, const ValuePtr& accumulatedMetric)
{
    if (!m_test->Count(numSamples))
        return;
    const Meter::Window window = m_test->CloseWindow(nullptr, accumulatedMetric);
    OnWriteTestUpdate(window.samples, window.updates, window.metric);
}

void ProgressWriter::UpdateDistributedSync(size_t numSamples, const ValuePtr& accumulatedMetric)
{
    if (!m_distributedSync->Count(numSamples))
        return;
    const Meter::Window window = m_distributedSync->CloseWindow(nullptr, accumulatedMetric);
    OnWriteDistributedSyncUpdate(window.samples, window.updates, window.metric);
}

void ProgressWriter::WriteTrainingSummary(const ValuePtr& accumulatedLoss, const ValuePtr& accumulatedMetric)
{
    const Meter::Summary summary = m_training->Summarize(accumulatedLoss, accumulatedMetric);
    OnWriteTrainingSummary(summary.samples, summary.updates, summary.number, summary.loss, summary.metric,
                           summary.milliseconds);
}

void ProgressWriter::WriteTestSummary(const ValuePtr& accumulatedMetric)
{
    const Meter::Summary summary = m_test->Summarize(nullptr, accumulatedMetric);
    OnWriteTestSummary(summary.samples, summary.updates, summary.number, summary.metric, summary.milliseconds);
}
} // namespace CNTK
