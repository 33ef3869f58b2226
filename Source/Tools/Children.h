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
    bool takesMessages = false;     ///< If true, standard input is a pipe that Children::Send writes to.
    std::string adviceIfMissing{};  ///< It is added to the error if the program cannot be run.
};

struct Event
{
    enum class Kind : uint8_t
    {
        Nothing,
        Line,   ///< A line of a child's standard error, including the \n or \r that ends it.
        Ended,  ///< A child has ended. `number` is the status from waitpid.
        Signal, ///< This process has received the signal `number`.
        Input,  ///< A line of this process's standard input. At the end of the input, the line is empty.
    };

    Kind kind = Kind::Nothing;
    size_t child = 0; ///< The child's index, in the order of the calls to Start.
    int number = 0;
    std::string line{};
};

/// The running processes of one attempt of a job, on whichever hosts they are.
class Processes
{
public:
    Processes() = default;
    Processes(const Processes&) = delete;
    Processes& operator=(const Processes&) = delete;
    virtual ~Processes() = default;

    /// Returns the next event, or one of kind Nothing after 100 ms. Ctrl-Z and SIGCONT are not returned: they suspend
    /// and resume the processes.
    virtual Event Next() = 0;

    /// Returns false once all processes have ended and Next has returned all of their output.
    virtual bool AreActive() const = 0;

    /// Sends `signal` to the process group of each process that has not ended.
    virtual void Signal(int signal) = 0;

    /// Like Signal, but also resumes suspended processes, so that they can handle the signal.
    void SignalAndWake(int signal)
    {
        Signal(signal);
        Signal(SIGCONT);
    }
};

/// Use this class only inside RunInReaper. Its destructor kills every descendant of this process.
class Children final : public Processes
{
public:
    struct Options
    {
        bool suspends;   ///< If false, Next returns Ctrl-Z and SIGCONT like any other signal.
        bool readsInput; ///< If true, Next also returns the lines of this process's standard input.
    };

    explicit Children(Options options = {.suspends = true, .readsInput = false});
    Children(const Children&) = delete;
    Children& operator=(const Children&) = delete;
    ~Children() override;

    /// Starts a child in a new process group. If the program cannot be run, the child prints the reason and exits with
    /// status 126 or 127, as a shell would.
    void Start(const Command& command) { Start(m_children.size(), command); }

    /// Starts a child under the given index, which must be the next one or that of a child that has ended.
    void Start(size_t index, const Command& command);

    /// Kills all descendants and forgets the children, so that the next child has the index 0.
    void Clear();

    Event Next() override;
    bool AreActive() const override;
    void Signal(int signal) override;
    void Signal(size_t index, int signal);

    /// Writes to the standard input of a child that takes messages. It never blocks: the rest is written by Next.
    void Send(size_t index, std::string_view text);

private:
    // A pipe that is read line by line.
    struct Source
    {
        int file = -1;
        Event::Kind kind = Event::Kind::Line;
        size_t child = 0;
        std::string partialLine{};
    };

    struct Child
    {
        pid_t process = 0;
        Source errors;
        int input = -1;
        std::string unsent{};
        bool hasEnded = false;
    };

    static void ClosePipes(const Child& child);
    void Read(Source& source);
    void FlushLine(Source& source);
    void Reap();
    void TakeSignals();

    int m_signals;
    bool m_suspends;
    Source m_input;
    std::vector<Child> m_children;
    std::deque<Event> m_events;
    TimePoint m_lastEnd;
};
} // namespace lockstep::tools
