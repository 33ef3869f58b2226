// The progress writer of CreateProgressPrinter, which shows a bar on a terminal and prints plain lines elsewhere.
#pragma once

#include "Lockstep/Progress.h"

#include <optional>

namespace lockstep
{
class ProgressPrinter final : public CNTK::ProgressWriter
{
public:
    explicit ProgressPrinter(const CNTK::ProgressPrinterOptions& options);
    ~ProgressPrinter() override;

    /// Sets the number of samples that were trained before a checkpoint was restored.
    void ResumeAt(size_t samples);

    /// Sets the number of samples that the run will have, unless the program gave one in the options.
    void ExpectTotal(size_t samples);

    /// For a trainer that reports only this rank's samples: they are multiplied by `ranks` to estimate those of all
    /// ranks.
    void SetRankCount(size_t ranks) { m_rankCount = ranks; }

    /// Ends the line of the bar, if one is shown.
    void CloseBar();

    void OnWriteTrainingUpdate(const std::pair<size_t, size_t>& samples, const std::pair<size_t, size_t>& updates,
                               const std::pair<double, double>& loss, const std::pair<double, double>& metric) override;
    void OnWriteTrainingSummary(size_t samples, size_t updates, size_t summaries, double loss, double metric,
                                size_t milliseconds) override;
    void OnWriteTestSummary(size_t samples, size_t updates, size_t summaries, double metric,
                            size_t milliseconds) override;
    void Write(const std::wstring& key, double value) override;

private:
    using Clock = std::chrono::steady_clock;

    bool WantsTrainingUpdate(size_t unwrittenSamples) const override;
    std::string Means(double loss, double metric, size_t samples);
    std::string Status(const std::string& means) const;
    void PrintLine(const std::string& line);

    size_t m_rankCount = 1;
    size_t m_total;
    std::string m_metricName;
    size_t m_columns; // It is 0 if plain lines are printed.
    std::chrono::duration<double> m_interval;

    size_t m_done = 0;    // The samples of the whole run, as of the last write.
    size_t m_written = 0; // The samples that were written since the last summary.
    size_t m_doneAtStart = 0;
    std::optional<Clock::time_point> m_start; // The speed leaves out the first step, which also compiles.
    Clock::time_point m_lastWrite;
    bool m_hasMetric = false;
    bool m_isBarOpen = false;
};

/// Calls `action` on those of the writers that are printers.
void ForEachPrinter(const auto& writers, const auto& action)
{
    for (const CNTK::ProgressWriterPtr& writer : writers)
        if (auto* printer = dynamic_cast<ProgressPrinter*>(writer.get()))
            action(*printer);
}
} // namespace lockstep
