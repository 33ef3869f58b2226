#include "Tools/ErrorLog.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

namespace lockstep::tools
{
namespace
{
constexpr std::string_view OwnTag = "[rank ";
constexpr std::string_view LibraryTag = "lockstep rank ";
constexpr std::string_view JoinedMark = "\x1elockstep-joined\n";

std::optional<size_t> NumberAt(std::string_view text, size_t start)
{
    text.remove_prefix(start);
    return WholeNumber(text.substr(0, text.find_first_not_of("0123456789")));
}

std::optional<size_t> RankOfLine(const std::string& line)
{
    for (const std::string_view tag : {OwnTag, LibraryTag})
        if (line.starts_with(tag))
            return NumberAt(line, tag.size());
    return std::nullopt;
}

// Returns whether the library logged this line, with a message that begins with `start`.
bool IsLogged(std::string_view line, std::string_view start)
{
    if (line.starts_with(OwnTag))
        line.remove_prefix(std::min(line.size(), line.find(']') + 2));
    const size_t colon = line.find(": ");
    return (line.starts_with(LibraryTag) || line.starts_with("lockstep: ")) && colon != std::string_view::npos &&
           line.substr(colon + 2).starts_with(start);
}

// Returns the other ranks that the failure's message mentions.
std::vector<size_t> OthersNamedBy(const Failure& failure)
{
    constexpr std::string_view word = "rank ";
    std::vector<size_t> ranks;
    for (size_t at = 0; (at = failure.message.find(word, at)) != std::string::npos; at += word.size())
        if (const std::optional<size_t> rank = NumberAt(failure.message, at + word.size());
            rank && rank != failure.rank)
            ranks.push_back(*rank);
    return ranks;
}

std::string Headline(const Failure& failure)
{
    const int signal = failure.waitStatus && WIFSIGNALED(*failure.waitStatus) ? WTERMSIG(*failure.waitStatus) : 0;
    return fmt::format("lockstep: {} {}{}\n",
                       failure.rank ? fmt::format("rank {} failed first,", *failure.rank) : "the job failed,",
                       signal != 0 ? fmt::format("killed by signal {} (SIG{})", signal,
                                                 sigabbrev_np(signal) ? sigabbrev_np(signal) : "RT")
                                   : fmt::format("with status {}", failure.ExitStatus()),
                       failure.message.empty() ? "" : ". It said:");
}
} // namespace

void WriteError(std::string_view text)
{
    (void)std::fwrite(text.data(), 1, text.size(), stderr);
}

std::string Tagged(const std::string& line, size_t rank)
{
    return line.starts_with(LibraryTag) ? line : fmt::format("{}{}] {}", OwnTag, rank, line);
}

Failure& ErrorLog::FailureOf(std::optional<size_t> rank)
{
    const auto known = std::ranges::find(m_failures, rank, &Failure::rank);
    return known != m_failures.end() ? *known : m_failures.emplace_back(Failure{rank, {}, {}});
}

void ErrorLog::Release(const std::function<bool(const HeldLine&)>& isDue)
{
    for (const HeldLine& held : m_held)
        if (isDue(held))
            WriteError(held.text);
    std::erase_if(m_held, isDue);
}

// If `line` continues an error message of several lines, this appends it to that message and returns true. The lines of
// one message arrive together, and only the first has the library's prefix.
bool ErrorLog::ContinuesError(const std::string& line, std::optional<size_t> rank)
{
    const auto held = std::ranges::find_if(m_held, [&](const HeldLine& error) {
        return (m_isOneProcess || (rank && error.rank == rank)) && Clock::now() < error.since + Seconds(0.2);
    });
    if (held == m_held.end() || IsLogged(line, ""))
        return false;
    for (Failure& failure : m_failures)
        if (failure.message == held->text)
            failure.message += line;
    held->text += line;
    return true;
}

void ErrorLog::AddLine(std::string line)
{
    if (line.ends_with(JoinedMark))
    {
        m_hasJoined = true;
        line.replace(line.size() - JoinedMark.size(), JoinedMark.size(), "\n");
        if (line == "\n" || line.ends_with("] \n"))
            return;
    }
    const std::optional<size_t> rank = RankOfLine(line);
    if (!rank && m_isClosed && (m_hasWorkerFailed || m_expectsComplaint))
        return; // mpiexec or srun is only reporting that the launcher stopped the job.
    if (ContinuesError(line, rank))
        return;
    Release([&](const HeldLine& held) { return held.rank == rank; });
    if (IsLogged(line, "back end "))
        m_hasJoined = true;
    else if (line.find_first_not_of(" -\r\n", line.starts_with(OwnTag) ? line.find(']') + 1 : 0) != std::string::npos)
        m_lastLines[rank] = line;
    if (m_isClosed || !IsLogged(line, "error: "))
        return WriteError(line);
    if (std::string& message = FailureOf(rank).message; message.empty())
        message = line;
    m_held.push_back({rank, line, Clock::now()});
}

void ErrorLog::AddEnd(std::optional<size_t> rank, int waitStatus)
{
    if (!rank)
    {
        m_jobStatus = m_isClosed ? std::nullopt : std::optional(waitStatus);
        return;
    }
    if (waitStatus == 0)
        std::erase_if(m_failures, [&](const Failure& failure) { return failure.rank == rank; });
    if (waitStatus == 0 || m_isClosed)
        return;
    m_hasWorkerFailed = true;
    Failure& failure = FailureOf(rank);
    failure.waitStatus = waitStatus;
    // A worker's last line explains an exit or an abort, but not a kill from outside.
    if (failure.message.empty() && (WIFEXITED(waitStatus) || WTERMSIG(waitStatus) == SIGABRT))
        failure.message = m_lastLines[rank];
}

std::optional<Failure> ErrorLog::FirstFailure() const
{
    if (!m_hasWorkerFailed && m_jobStatus.value_or(0) == 0)
        return std::nullopt;
    if (m_failures.empty())
        return Failure{std::nullopt, m_jobStatus, ""};
    // A peer may notice that a worker has died, and fail, before the launcher notices. The peer's error then names that
    // worker, so the cause is the first failure that names no other failed rank.
    const auto cause = std::ranges::find_if(m_failures, [&](const Failure& failure) {
        return std::ranges::none_of(OthersNamedBy(failure), [&](size_t rank) {
            return std::ranges::count(m_failures, std::optional(rank), &Failure::rank) != 0;
        });
    });
    Failure first = cause != m_failures.end() ? *cause : m_failures.front();
    if (!m_hasWorkerFailed)
        first.waitStatus = m_jobStatus;
    return first;
}

bool ErrorLog::AwaitsCause() const
{
    const std::optional<Failure> first = FirstFailure();
    return first && (!first->waitStatus || !OthersNamedBy(*first).empty());
}

void ErrorLog::Tick()
{
    const TimePoint now = Clock::now();
    Release([&](const HeldLine& held) { return held.since + Seconds(5) < now; });
}

std::optional<Failure> ErrorLog::Finish(bool reportsFailure)
{
    std::optional<Failure> first = reportsFailure ? FirstFailure() : std::nullopt;
    Release([&](const HeldLine& held) { return !first || held.text != first->message; });
    if (first)
        WriteError(Headline(*first) + first->message);
    return first;
}
} // namespace lockstep::tools
