// Forwards a job's standard error, and works out from that output and the workers' exit statuses which failure came
// first.
#pragma once

#include "Tools/Children.h"

namespace lockstep::tools
{
/// Writes `text` to standard error in one call, so that the lines of several processes do not mix.
void WriteError(std::string_view text);

/// Returns `line` with "[rank N]" in front, unless the library has already put the rank there.
std::string Tagged(const std::string& line, size_t rank);

struct Failure
{
    std::optional<size_t> rank;
    std::optional<int> waitStatus; // Missing if the worker logged an error and mpiexec then ended it.
    std::string message;

    int ExitStatus() const { return waitStatus ? ExitStatusOf(*waitStatus) : EXIT_FAILURE; }
};

class ErrorLog
{
public:
    /// `isOneProcess` is true for the serial back end. A line without a rank then comes from a worker, rather than from
    /// mpiexec or srun.
    explicit ErrorLog(bool isOneProcess) : m_isOneProcess(isOneProcess) {}

    /// Takes a line of the job's standard error. Most lines are printed at once, but the library's errors are held
    /// back.
    void AddLine(std::string line);

    /// Records that a worker ended by itself. Without a rank, it records the end of the process that stands for the
    /// whole job.
    void AddEnd(std::optional<size_t> rank, int waitStatus);

    /// Call this when the workers are told to stop. Failures after that are consequences, and are not recorded.
    void Close() { m_isClosed = true; }

    /// Call this when a worker exits with PreemptedExitStatus, which mpiexec and srun report as a failure.
    void ExpectStarterToComplain() { m_expectsComplaint = true; }

    bool HasJoined() const { return m_hasJoined; }

    /// Returns whether the cause of the failure may still be unknown: the first failure names another rank, which may
    /// be about to fail, or its own process has not ended yet.
    bool AwaitsCause() const;

    /// Prints the errors that have been held back for more than five seconds. Call it regularly.
    void Tick();

    /// Prints the errors that are still held back. With `reportsFailure`, it prints the first failure last, and returns
    /// it.
    std::optional<Failure> Finish(bool reportsFailure);

private:
    struct HeldLine
    {
        std::optional<size_t> rank;
        std::string text;
        TimePoint since;
    };

    Failure& FailureOf(std::optional<size_t> rank);
    std::optional<Failure> FirstFailure() const;
    bool ContinuesError(const std::string& line, std::optional<size_t> rank);
    void Release(const std::function<bool(const HeldLine&)>& isDue);

    bool m_isOneProcess;
    std::vector<Failure> m_failures; // In the order in which they were noticed.
    std::map<std::optional<size_t>, std::string> m_lastLines;
    // The library's errors are held back, so that the first failure's message can be printed once, at the end.
    std::vector<HeldLine> m_held;
    std::optional<int> m_jobStatus;
    bool m_hasWorkerFailed = false;
    bool m_expectsComplaint = false;
    bool m_hasJoined = false;
    bool m_isClosed = false;
};
} // namespace lockstep::tools
