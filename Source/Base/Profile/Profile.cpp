#include "Base/Profile/Profile.h"

#include "Base/Environment.h"
#include "Base/Launch.h"
#include "Base/Worker.h"

#include <fmt/format.h>

#include <chrono>

namespace lockstep
{
namespace
{
// Returns a number for the calling thread, from 1, that is unique within the process.
size_t ThreadNumber()
{
    static std::atomic<size_t> threads = 0;
    thread_local const size_t number = ++threads;
    return number;
}

// Steps are shown on a separate track, because a step may end in the middle of a span.
constexpr size_t StepTrack = 0;

// Formats an event's process and thread ids. Trace viewers expect thread ids to be unique across processes, and treat
// process 0 as the kernel.
std::string PlaceOf(size_t rank, size_t thread)
{
    constexpr size_t threadsPerRank = 1000;
    return fmt::format(R"("pid":{},"tid":{})", rank + 1,
                       (rank + 1) * threadsPerRank + (thread == StepTrack ? 0 : 1 + thread % (threadsPerRank - 1)));
}

std::string Microseconds(int64_t nanoseconds)
{
    return fmt::format("{:.3f}", static_cast<double>(nanoseconds) / 1000);
}

// The timeline starts an hour before rank 0 began, so that ranks which began earlier do not get negative times.
int64_t OnTimeline(int64_t time, const ProfileTimeBase& base)
{
    constexpr int64_t hour = 3'600'000'000'000;
    return time - base.ahead - base.run + hour;
}
} // namespace

Profile::Profile(const std::filesystem::path& path, size_t limit, bool isEnabled)
    : m_path(std::filesystem::absolute(path)), m_limit(limit), m_isEnabled(isEnabled), m_file(std::in_place, m_path),
      m_rank(CurrentWorker().rank)
{
}

std::shared_ptr<Profile> Profile::CloneSettings() const
{
    return std::make_shared<Profile>(m_path, m_limit, m_isEnabled);
}

void Profile::Enable(bool isEnabled)
{
    const std::scoped_lock lock(m_mutex);
    if (m_isEnabled.exchange(isEnabled) || !isEnabled)
        return;
    m_breakdown.DropStep();
    m_stepStart = ProfileClock();
}

void Profile::WaitForDevice(std::function<void()> wait)
{
    const std::scoped_lock lock(m_mutex);
    m_waitForDevice = std::move(wait);
}

void Profile::SynchronizeDevice(Activity activity)
{
    std::unique_lock lock(m_mutex);
    const std::function<void()> wait = m_waitForDevice;
    lock.unlock();
    if (wait && activity != Activity::Background)
        wait();
}

SpanTimer& Profile::Open(Activity activity, std::string_view name)
{
    SynchronizeDevice(activity);
    const std::scoped_lock lock(m_mutex);
    m_rank = CurrentWorker().rank;
    m_breakdown.Enter(activity, ProfileClock());
    return m_breakdown.TimerOf(activity, name);
}

int64_t Profile::Close(SpanTimer& timer, int64_t start, int64_t inner)
{
    SynchronizeDevice(timer.activity);
    const std::scoped_lock lock(m_mutex);
    const int64_t now = ProfileClock();
    m_breakdown.Leave(timer, now - start - inner, now);
    Record({&timer, ThreadNumber(), start, now - start});
    return now - start;
}

void Profile::EndStep()
{
    constexpr int64_t second = 1'000'000'000;
    const std::scoped_lock lock(m_mutex);
    if (!m_breakdown.HasComputed())
        return;
    const int64_t now = ProfileClock();
    m_breakdown.EndStep(now - m_stepStart);
    Record({nullptr, StepTrack, m_stepStart, now - m_stepStart});
    if (now - m_lastWrite >= second) // A rank that is killed then loses only about a second of events.
        Write(false);
    m_stepStart = ProfileClock();
}

void Profile::Record(const Event& event)
{
    constexpr size_t mostPending = size_t{1} << 16;
    if (m_file && m_bytes < m_limit && !m_isFinished)
        m_events.push_back(event);
    if (m_events.size() >= mostPending)
        Write(false);
}

void Profile::FormatEvents()
{
    const ProfileTimeBase base = CurrentTimeBase();
    const size_t before = m_text.size();
    const auto text = std::back_inserter(m_text);
    if (m_bytes == 0 && !m_events.empty())
        for (const auto& [kind, name] : {std::pair("process", fmt::format("rank {} on {}", m_rank, HostName())),
                                         std::pair("thread", std::string("steps"))})
            fmt::format_to(text, ",\n{{\"ph\":\"M\",\"name\":\"{}_name\",{},\"args\":{{\"name\":{}}}}}", kind,
                           PlaceOf(m_rank, StepTrack), JsonString(name));

    std::map<const SpanTimer*, std::string> heads{{nullptr, R"("name":"step","cat":"step")"}};
    for (const Event& event : m_events)
    {
        if (m_bytes + m_text.size() - before >= m_limit)
            break;
        std::string& head = heads[event.timer];
        if (head.empty())
            head = fmt::format(R"("name":{},"cat":"{}")", JsonString(event.timer->name),
                               ActivityNames.at(static_cast<size_t>(event.timer->activity)));
        fmt::format_to(text, ",\n{{\"ph\":\"X\",{},{},\"ts\":{},\"dur\":{}}}", head, PlaceOf(m_rank, event.thread),
                       Microseconds(OnTimeline(event.start, base)), Microseconds(event.duration));
    }
    m_bytes += m_text.size() - before;
    m_events.clear();
}

void Profile::Write(bool waitsForLock)
{
    m_lastWrite = ProfileClock();
    if (!m_file)
        return;
    try
    {
        // Processes that have not joined a job would overwrite each other's events, so each gets a separate file.
        const ProfileTimeBase base = CurrentTimeBase();
        const size_t launchedRank = base.isShared ? 0 : CurrentLaunch().rank.value_or(0);
        const std::string path = m_path.string() + (launchedRank == 0 ? "" : fmt::format(".{}", launchedRank));
        if (m_file->Path() != path)
            m_file.emplace(path);

        FormatEvents();
        if (waitsForLock)
            m_file->Append(base.run, m_text);
        if (waitsForLock || (!m_text.empty() && m_file->TryToAppend(base.run, m_text)))
            m_text.clear();
    }
    catch (const std::exception& error)
    {
        m_file.reset();
        Log(CNTK::TraceLevel::Warning, fmt::format("the timeline ends here: {}", error.what()));
    }
}

TraceFile* Profile::Flush()
{
    const std::scoped_lock lock(m_mutex);
    Write(true);
    return m_file ? &*m_file : nullptr;
}

void Profile::Finish() noexcept
{
    try
    {
        const std::scoped_lock lock(m_mutex);
        m_isEnabled = false;
        if (std::exchange(m_isFinished, true))
            return;
        FormatEvents();
        const int64_t now = ProfileClock();
        const std::string table = m_breakdown.Table(now - m_stepStart);
        const bool isEmpty = m_breakdown.Steps() == 0 && !m_breakdown.HasComputed();
        if (!isEmpty)
            m_text += fmt::format(
                ",\n{{\"ph\":\"i\",\"s\":\"p\",\"name\":\"breakdown\",{},\"ts\":{},\"args\":{{\"table\":{}}}}}",
                PlaceOf(m_rank, StepTrack), Microseconds(OnTimeline(now, CurrentTimeBase())), JsonString(table));
        Write(true);
        if (m_rank != 0 || isEmpty)
            return;
        const std::string cut = m_bytes >= m_limit ? fmt::format(", up to {} bytes for each rank", m_limit) : "";
        fmt::print(stderr, "lockstep: where rank 0's time went (the timeline is in {}{}):\n{}", m_path.string(), cut,
                   table);
    }
    catch (const std::exception&) // NOLINT(bugprone-empty-catch): profiling must never fail a run
    {
    }
}
} // namespace lockstep
