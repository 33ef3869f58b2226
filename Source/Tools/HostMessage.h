// The messages between the launcher of an elastic job and its host agents. Each is one line, which travels on the
// agent's standard input or standard error. So the job needs no port besides that of ssh, and no shell sees its text.
#pragma once

#include "Tools/Children.h"

namespace lockstep::tools
{
struct HostMessage
{
    enum class Kind : uint8_t
    {
        // These go to the agent.
        Setup,  ///< The first message. `number` is the host timeout in milliseconds. `words` is the working folder, and
                ///< a second word if other jobs use the host's cores too, so that workers must not be bound to any.
        Reset,  ///< Kills what is left of an attempt, and asks for Ready. `words` is the last .ckp file, if known.
        Start,  ///< Starts the worker whose rank is `number`. `words` holds its command.
        Signal, ///< Sends the signal `number` to the workers.
        Quit,

        Heartbeat, ///< The agent answers each one with another.

        // These go to the launcher.
        Ready,   ///< `number` is a free port, and `words` repeats that of Reset if the host sees that checkpoint.
        Line,    ///< `words` is a line of the standard error of the rank `number`.
        Ended,   ///< The rank `number` has ended, and `words` is its status from waitpid.
        Leaving, ///< The agent has got the signal `number`, and exits once its workers have ended.

        // These go to the launcher, from the transport of a scheduler.
        Queued, ///< The scheduler has no room for the agent yet.
        Placed, ///< `words` is the address and the id of the agent's machine, and its GPU there, or an empty word.
    };

    Kind kind;
    size_t number = 0;
    Words words{};

    /// Returns the line that stands for the message.
    std::string Text() const;

    /// Returns nullopt if the line holds no message, as the errors of ssh do not.
    static std::optional<HostMessage> Parse(std::string_view line);
};

/// These convert between a command's words and environment, and the words of a Start message.
Words WordsOf(const Command& command);
Command CommandFrom(const Words& words);
} // namespace lockstep::tools
