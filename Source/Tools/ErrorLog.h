// Passes a job's standard error on, and works out from it and from how the workers end which failure came first.
#pragma once

#include "Tools/Children.h"

namespace lockstep::tools
{
/// In one piece, so that the lines of several processes do not mix.
void WriteError(std::string_view text);

/// With the rank in front, unless the library has put it there.
std::string Tagged(const std::string& line, size_t rank);

struct Failure
{
    std::optional<size_t> rank;
    std::optional<int> waitStatus; // Nothing for a worker that logged an error and was then ended by mpiexec.
    std::string message;

    int ExitStatus() const { return waitStatus ? ExitStatusOf(*waitStatus) : EXIT_FAILURE; }
};

class ErrorLog
{
public:
    /// In a job of one process, a line without a tag is a worker's, and not from mpiexec or srun.
    explicit ErrorLog(bool isOneProcess) : m_isOneProcess(isOneProcess) {}

    void AddLine(std::string line);

    /// Of a worker that ended by itself, or without a rank of a process that stands for all of them.
    void AddEnd(std::optional<size_t> rank, int waitStatus);

    /// From now on, workers fail because they have been told to end.
    void Close() { m_isClosed = true; }

    bool HasJoined() const { return m_hasJoined; }

    /// Whether every failure so far names a worker that is not known to have failed, but may be about to.
    bool AwaitsCause() const;

    /// Prints the errors that have been held back for a while.
    void Tick();

    /// Prints what is held back, and then the first failure if `reportsFailure` and there is one.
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
    std::vector<Failure> m_failures; // In the order in which they showed.
    std::map<std::optional<size_t>, std::string> m_lastLines;
    std::vector<HeldLine> m_held; // The library's errors, so that the first failure's can stand once, and last.
    std::optional<int> m_jobStatus;
    bool m_hasWorkerFailed = false;
    bool m_hasJoined = false;
    bool m_isClosed = false;
};
} // namespace lockstep::tools
