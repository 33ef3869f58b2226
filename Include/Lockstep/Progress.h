// Reporting how training and testing are going.
#pragma once

#include "Lockstep/Common.h"

#include <chrono>

namespace CNTK
{
/// Receives progress reports. A trainer or an evaluator calls the Update and Write functions, on every rank, and a
/// subclass overrides the On functions. Counts and sums start from 0 after each summary. Each pair holds a count or a
/// sum at the previous write and now, so the difference covers the minibatches in between.
class CNTK_API ProgressWriter
{
public:
    /// Sets how often each kind of update is written: the first `...FirstUpdatesToWrite` updates after a summary, and
    /// every `...WriteFrequency`-th update. A frequency of 0 writes updates 1, 3, 7, 15 and so on.
    ProgressWriter(size_t trainingUpdateWriteFrequency, size_t trainingFirstUpdatesToWrite,
                   size_t testUpdateWriteFrequency, size_t testFirstUpdatesToWrite,
                   size_t distributedSyncUpdateWriteFrequency, size_t distributedSyncFirstUpdatesToWrite);
    ProgressWriter(const ProgressWriter&) = delete;
    ProgressWriter& operator=(const ProgressWriter&) = delete;
    virtual ~ProgressWriter();

    /// This is called when a training update is due to be written. The loss and the metric are sums over the samples.
    virtual void OnWriteTrainingUpdate(const std::pair<size_t, size_t>& /*samples*/,
                                       const std::pair<size_t, size_t>& /*updates*/,
                                       const std::pair<double, double>& /*aggregateLoss*/,
                                       const std::pair<double, double>& /*aggregateMetric*/)
    {
    }

    /// This is called when a test update is due to be written. The metric is a sum over the samples.
    virtual void OnWriteTestUpdate(const std::pair<size_t, size_t>& /*samples*/,
                                   const std::pair<size_t, size_t>& /*updates*/,
                                   const std::pair<double, double>& /*aggregateMetric*/)
    {
    }

    /// This is called when a synchronization of the ranks, such as a merge of block momentum, is due to be written.
    virtual void OnWriteDistributedSyncUpdate(const std::pair<size_t, size_t>& /*samples*/,
                                              const std::pair<size_t, size_t>& /*updates*/,
                                              const std::pair<double, double>& /*aggregateMetric*/)
    {
    }

    /// This is called after every training update, whether or not it was written.
    virtual void OnTrainingUpdateEnd() {}

    /// This is called with the training totals since the previous summary. `summaries` numbers this summary, from 1.
    virtual void OnWriteTrainingSummary(size_t /*samples*/, size_t /*updates*/, size_t /*summaries*/,
                                        double /*aggregateLoss*/, double /*aggregateMetric*/,
                                        size_t /*elapsedMilliseconds*/)
    {
    }

    /// This is called with the test totals since the previous summary. `summaries` numbers this summary, from 1.
    virtual void OnWriteTestSummary(size_t /*samples*/, size_t /*updates*/, size_t /*summaries*/,
                                    double /*aggregateMetric*/, size_t /*elapsedMilliseconds*/)
    {
    }

    /// Receives a named value. A learner reports its learning rate and momentum here whenever they change.
    virtual void Write(const std::wstring& /*key*/, double /*value*/) {}

    /// Returns the number of training minibatches reported so far. Summaries do not reset it.
    size_t TotalTrainingUpdates() const;

    /// Returns the number of test minibatches reported so far. Summaries do not reset it.
    size_t TotalTestUpdates() const;

    /// Makes the numbering go on from that of an earlier run, which had got this far. A session calls it when it
    /// resumes. No count is lowered.
    void ResumeCounts(size_t trainingUpdates, size_t trainingSummaries, size_t testSummaries);

    /// Reports a training minibatch of `numSamples` samples. The values are scalar sums since the last summary, or
    /// null. They are read only when a write is due, because reading them waits for the GPU.
    void UpdateTraining(size_t numSamples, const ValuePtr& accumulatedLoss, const ValuePtr& accumulatedMetric);

    /// Reports a test minibatch, as UpdateTraining reports a training minibatch.
    void UpdateTest(size_t numSamples, const ValuePtr& accumulatedMetric);

    /// Reports a synchronization of the ranks that covered `numSamples` samples. The metric may be null.
    void UpdateDistributedSync(size_t numSamples, const ValuePtr& accumulatedMetric);

    /// Calls OnWriteTrainingSummary with these sums, and resets the training counts.
    void WriteTrainingSummary(const ValuePtr& accumulatedLoss, const ValuePtr& accumulatedMetric);

    /// Calls OnWriteTestSummary with this sum, and resets the test counts.
    void WriteTestSummary(const ValuePtr& accumulatedMetric);

private:
    /// Lets a subclass ask for a training update to be written although the frequency does not call for one.
    virtual bool WantsTrainingUpdate(size_t /*unwrittenSamples*/) const { return false; }

    class Meter;
    std::unique_ptr<Meter> m_training;
    std::unique_ptr<Meter> m_test;
    std::unique_ptr<Meter> m_distributedSync;
};

/// How a progress printer shows its updates.
enum class ProgressStyle
{
    Automatic, ///< A bar if the output reaches a terminal, and otherwise lines.
    Bar,       ///< One line that is redrawn in place.
    Lines,     ///< A new line for each update.
};

/// The options of CreateProgressPrinter.
struct ProgressPrinterOptions
{
    /// The samples in the whole run, for the percentage and the time left. If it is 0, a session fills in its limit.
    size_t totalSamples = 0;

    /// The label printed before the value of the evaluation function.
    std::wstring metricName = L"metric";

    /// Whether to draw a bar or to print lines.
    ProgressStyle style = ProgressStyle::Automatic;

    /// The time between two lines. A bar is redrawn after this time or a tenth of a second, whichever is shorter.
    std::chrono::duration<double> interval{5};
};

/// Creates a writer that prints progress and summaries to standard output, on rank 0 only.
CNTK_API ProgressWriterPtr CreateProgressPrinter(const ProgressPrinterOptions& options = {});
} // namespace CNTK
