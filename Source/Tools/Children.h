// The processes that a reaper starts, and what happens to them.
#pragma once

#include "Tools/Keys.h"
#include "Tools/Reaper.h"

#include <chrono>
#include <deque>

namespace lockstep::tools
{
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using TimePoint = std::chrono::time_point<Clock, Seconds>;

/// Changes to our own. A variable without a value is removed.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Command
{
    Words words;
    Environment environment{};
    std::vector<size_t> cores{}; // Empty for all of ours.
    bool readsInput = true;
    int signalIfOrphaned = SIGKILL;
};

struct Event
{
    enum class Kind : uint8_t
    {
        Nothing,
        Line,   ///< Of a child's standard error, with the \n or \r that ends it.
        Ended,  ///< `number` is the status of waitpid.
        Signal, ///< `number` was sent to us.
    };

    Kind kind = Kind::Nothing;
    size_t child = 0;
    int number = 0;
    std::string line{};
};

/// Its destructor kills every descendant of this process.
class Children
{
public:
    Children();
    Children(const Children&) = delete;
    Children& operator=(const Children&) = delete;
    ~Children();

    /// In a process group of its own. One that cannot be run says why, and ends with 126 or 127.
    void Start(const Command& command);

    /// Waits for a moment at most. It deals with Ctrl-Z itself.
    Event Next();

    /// False once all have ended and their last words have been handed out.
    bool AreActive() const;

    /// To the groups of those that have not ended.
    void Signal(int signal) const;

    /// The same, and wakes any that are stopped, so that they can take it.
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
