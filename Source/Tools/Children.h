// Starting child processes, and an event loop over their error output, their exits and the signals that arrive.
#pragma once

#include "Base/AwakeClock.h"
#include "Tools/Keys.h"
#include "Tools/Reaper.h"

#include <chrono>
#include <deque>

namespace lockstep::tools
{
using Clock = AwakeClock;
using Seconds = std::chrono::duration<double>;
using TimePoint = std::chrono::time_point<Clock, Seconds>;

/// Changes to this process's environment, for a child. A variable without a value is removed.
using Environment = std::map<std::string, std::optional<std::string>>;

/// How to start one child process.
struct Command
{
    Words words;
    Environment environment{};
    std::vector<size_t> cores{};    ///< The child's CPU affinity. If it is empty, the child inherits ours.
    bool readsInput = true;         ///< If false, standard input is /dev/null.
    int signalIfOrphaned = SIGKILL; ///< The signal that the child gets if this process dies.
};

struct Event
{
    enum class Kind : uint8_t
    {
        Nothing,
        Line,   ///< A line of a child's standard error, including the \n or \r that ends it.
        Ended,  ///< A child has ended. `number` is the status from waitpid.
        Signal, ///< This process has received the signal `number`.
    };

    Kind kind = Kind::Nothing;
    size_t child = 0; ///< The child's index, in the order of the calls to Start.
    int number = 0;
    std::string line{};
};

/// Use this class only inside RunInReaper. Its destructor kills every descendant of this process.
class Children
{
public:
    Children();
    Children(const Children&) = delete;
    Children& operator=(const Children&) = delete;
    ~Children();

    /// Starts a child in a new process group. If the program cannot be run, the child prints the reason and exits with
    /// status 126 or 127, as a shell would.
    void Start(const Command& command);

    /// Returns the next event, or one of kind Nothing after 100 ms. Ctrl-Z and SIGCONT are not returned: they suspend
    /// and resume all descendants.
    Event Next();

    /// Returns false once all children have ended and Next has returned all of their output.
    bool AreActive() const;

    /// Sends `signal` to the process group of each child that has not ended.
    void Signal(int signal) const;

    /// Like Signal, but also resumes suspended children, so that they can handle the signal.
    void SignalAndWake(int signal) const
    {
        Signal(signal);
        Signal(SIGCONT);
    }

private:
    struct Child
    {
        pid_t process;
        int errors;
        bool hasEnded = false;
        std::string partialLine{};
    };

    void Read(size_t index);
    void FlushLine(size_t index);
    void Reap();
    void TakeSignals();

    int m_signals;
    std::vector<Child> m_children;
    std::deque<Event> m_events;
    TimePoint m_lastEnd;
};
} // namespace lockstep::tools
