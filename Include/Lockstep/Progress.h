// Reporting how training and testing are going.
#pragma once

#include "Lockstep/Common.h"

#include <chrono>

namespace CNTK
{
/// A trainer or an evaluator calls the Update and Write members, and a subclass overrides the On members.
/// Counts and sums run from the last summary. A pair holds one of them at the previous write and now.
class CNTK_API ProgressWriter
{
public:
    /// Each kind of update is written the first few times, and then at its frequency. A frequency of 0 writes updates
    /// 1, 3, 7, 15 and so on.
    ProgressWriter(size_t trainingUpdateWriteFrequency, size_t trainingFirstUpdatesToWrite,
                   size_t testUpdateWriteFrequency, size_t testFirstUpdatesToWrite,
                   size_t distributedSyncUpdateWriteFrequency, size_t distributedSyncFirstUpdatesToWrite);
    ProgressWriter(const ProgressWriter&) = delete;
    ProgressWriter& operator=(const ProgressWriter&) = delete;
    virtual ~ProgressWriter();

    virtual void OnWriteTrainingUpdate(const std::pair<size_t, size_t>& /*samples*/,
                                       const std::pair<size_t, size_t>& /*updates*/,
                                       const std::pair<double, double>& /*aggregateLoss*/,
                                       const std::pair<double, double>& /*aggregateMetric*/)
    {
    }

    virtual void OnWriteTestUpdate(const std::pair<size_t, size_t>& /*samples*/,
                                   const std::pair<size_t, size_t>& /*updates*/,
                                   const std::pair<double, double>& /*aggregateMetric*/)
    {
    }

    virtual void OnWriteDistributedSyncUpdate(const std::pair<size_t, size_t>& /*samples*/,
                                              const std::pair<size_t, size_t>& /*updates*/,
                                              const std::pair<double, double>& /*aggregateMetric*/)
    {
    }

    /// After every training update, written or not.
    virtual void OnTrainingUpdateEnd() {}

    virtual void OnWriteTrainingSummary(size_t /*samples*/, size_t /*updates*/, size_t /*summaries*/,
                                        double /*aggregateLoss*/, double /*aggregateMetric*/,
                                        size_t /*elapsedMilliseconds*/)
    {
    }

    virtual void OnWriteTestSummary(size_t /*samples*/, size_t /*updates*/, size_t /*summaries*/,
                                    double /*aggregateMetric*/, size_t /*elapsedMilliseconds*/)
    {
    }

    /// A learner reports its rate and momentum here whenever they change.
    virtual void Write(const std::wstring& /*key*/, double /*value*/) {}

    size_t TotalTrainingUpdates() const;
    size_t TotalTestUpdates() const;

    /// The values are scalars or null. They are read only for a write, because that waits for a GPU.
    void UpdateTraining(size_t numSamples, const ValuePtr& accumulatedLoss, const ValuePtr& accumulatedMetric);
    void UpdateTest(size_t numSamples, const ValuePtr& accumulatedMetric);
    void UpdateDistributedSync(size_t numSamples, const ValuePtr& accumulatedMetric);
    void WriteTrainingSummary(const ValuePtr& accumulatedLoss, const ValuePtr& accumulatedMetric);
    void WriteTestSummary(const ValuePtr& accumulatedMetric);

private:
    /// Asks for a write that the frequency does not.
    virtual bool WantsTrainingUpdate(size_t /*unwrittenSamples*/) const { return false; }

    class Tally;
    std::unique_ptr<Tally> m_training;
    std::unique_ptr<Tally> m_test;
    std::unique_ptr<Tally> m_distributedSync;
};

enum class ProgressStyle
{
    Automatic, ///< A bar if the output reaches a terminal, and otherwise lines.
    Bar,
    Lines,
};

struct ProgressPrinterOptions
{
    /// Of the whole run, for the percentage and the time left. A training session fills in its limit.
    size_t totalSamples = 0;
    std::wstring metricName = L"metric";
    ProgressStyle style = ProgressStyle::Automatic;

    /// The time between two lines. A bar is redrawn at least ten times a second.
    std::chrono::duration<double> interval{5};
};

/// Prints progress and summaries to standard output, on rank 0 only.
CNTK_API ProgressWriterPtr CreateProgressPrinter(const ProgressPrinterOptions& options = {});
} // namespace CNTK
