#include "Progress/ProgressPrinter.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Progress/Terminal.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace lockstep
{
namespace
{
using Duration = std::chrono::duration<double>;

constexpr size_t Never = SIZE_MAX;
constexpr const char* EraseLine = "\r\033[K";

size_t ColumnsFor(CNTK::ProgressStyle style)
{
    const size_t columns = style == CNTK::ProgressStyle::Lines ? 0 : TerminalColumns();
    return style == CNTK::ProgressStyle::Bar && columns == 0 ? 80 : columns;
}

bool IsMain()
{
    return CurrentWorker().rank == 0;
}

void Print(const std::string& text)
{
    if (!IsMain())
        return;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
}

std::string Roughly(double seconds)
{
    if (seconds < 180)
        return fmt::format("{:.0f} s", seconds);
    return seconds < 3 * 3600 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}
} // namespace

ProgressPrinter::ProgressPrinter(const CNTK::ProgressPrinterOptions& options)
    : ProgressWriter(Never, 0, Never, 0, Never, 0), m_total(options.totalSamples),
      m_metricName(ToUtf8(options.metricName)), m_columns(ColumnsFor(options.style)),
      m_interval(m_columns == 0 ? options.interval : std::min(options.interval, Duration(0.1)))
{
    if (std::isnan(options.interval.count()) || options.interval.count() < 0)
        ThrowInvalidArgument("ProgressPrinterOptions: the interval is {} s, but must not be negative",
                             options.interval.count());
}

ProgressPrinter::~ProgressPrinter()
{
    CloseBar();
}

void ProgressPrinter::CloseBar()
{
    if (std::exchange(m_isBarOpen, false))
        std::fputc('\n', stdout);
}

void ProgressPrinter::ResumeAt(size_t samples)
{
    m_done = samples;
    m_start.reset();
}

void ProgressPrinter::ExpectTotal(size_t samples)
{
    if (m_total == 0)
        m_total = samples;
}

bool ProgressPrinter::WantsTrainingUpdate(size_t unwrittenSamples) const
{
    const bool finishes = m_done < m_total && m_done + unwrittenSamples * m_rankCount >= m_total;
    return IsMain() && (!m_start || finishes || Clock::now() - m_lastWrite >= m_interval);
}

std::string ProgressPrinter::Means(double loss, double metric, size_t samples)
{
    // A trainer without a metric reports zeros.
    m_hasMetric = m_hasMetric || metric != 0;
    const auto count = static_cast<double>(samples);
    return fmt::format("loss {:#.4g}", loss / count) +
           (m_hasMetric ? fmt::format("  {} {:#.4g}", m_metricName, metric / count) : "");
}

std::string ProgressPrinter::Status(const std::string& means) const
{
    const size_t done = std::min(m_done, m_total);
    const double fraction = m_total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(m_total);
    const std::string head =
        m_total == 0 ? fmt::format("{} samples", m_done) : fmt::format("{:3.0f}%", std::floor(100 * fraction));
    std::string tail = "  " + means;
    if (m_start && m_done > m_doneAtStart)
    {
        const double speed = static_cast<double>(m_done - m_doneAtStart) / Duration(m_lastWrite - *m_start).count();
        tail += fmt::format("  {:.{}f} samples/s", speed, speed < 10 ? 2 : 0);
        if (m_total != 0)
            tail += fmt::format("  {} left", Roughly(static_cast<double>(m_total - done) / speed));
    }
    if (m_columns == 0)
        return head + tail;

    // The bar's width does not depend on the numbers beside it, so it stands still. The line is cut to the terminal's
    // width, because a line that wraps cannot be erased.
    constexpr size_t roomForNumbers = 62;
    constexpr size_t widestBar = 40;
    const size_t taken = roomForNumbers + m_metricName.size();
    const size_t width = m_total == 0 || m_columns <= taken ? 0 : std::min(m_columns - taken, widestBar);
    const auto filled = static_cast<size_t>(fraction * static_cast<double>(width));
    const std::string bar =
        width == 0 ? "" : fmt::format(" [{}{}]", std::string(filled, '#'), std::string(width - filled, '.'));
    return ToUtf8(ToWide(head + bar + tail).substr(0, m_columns - 1));
}

void ProgressPrinter::OnWriteTrainingUpdate(const std::pair<size_t, size_t>& samples,
                                            const std::pair<size_t, size_t>& /*updates*/,
                                            const std::pair<double, double>& loss,
                                            const std::pair<double, double>& metric)
{
    const size_t recent = samples.second - samples.first;
    const bool finishes = m_done < m_total && m_done + recent * m_rankCount >= m_total;
    m_done += recent * m_rankCount;
    m_written = samples.second;
    m_lastWrite = Clock::now();
    if (!m_start)
    {
        m_start = m_lastWrite;
        m_doneAtStart = m_done;
    }
    const std::string status = Status(Means(loss.second - loss.first, metric.second - metric.first, recent));
    if (m_columns == 0 || finishes)
        return PrintLine(status);
    Print(EraseLine + status);
    m_isBarOpen = true;
}

void ProgressPrinter::OnWriteTrainingSummary(size_t samples, size_t /*updates*/, size_t summaries, double loss,
                                             double metric, size_t milliseconds)
{
    m_done += (samples - std::exchange(m_written, 0)) * m_rankCount;
    if (samples != 0)
        PrintLine(fmt::format("training {}: {}  {} samples in {:.1f} s", summaries, Means(loss, metric, samples),
                              samples * m_rankCount, static_cast<double>(milliseconds) / 1000));
}

void ProgressPrinter::OnWriteTestSummary(size_t samples, size_t /*updates*/, size_t summaries, double metric,
                                         size_t /*milliseconds*/)
{
    if (samples != 0)
        PrintLine(fmt::format("test {}: {} {:#.4g}  {} samples", summaries, m_metricName,
                              metric / static_cast<double>(samples), samples));
}

void ProgressPrinter::Write(const std::wstring& key, double value)
{
    PrintLine(fmt::format("{}: {:g}", ToUtf8(key), value));
}

void ProgressPrinter::PrintLine(const std::string& line)
{
    Print((std::exchange(m_isBarOpen, false) ? EraseLine : "") + line + "\n");
}
} // namespace lockstep

CNTK::ProgressWriterPtr CNTK::CreateProgressPrinter(const ProgressPrinterOptions& options)
{
    return std::make_shared<lockstep::ProgressPrinter>(options);
}
