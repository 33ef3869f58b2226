// How lockstep-grpc talks to the launcher that has started it. Control.h lists the lines.
#pragma once

#include "Base/Sites.h"
#include "Tools/Grpc/Control.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace lockstep::tools
{
inline void TellLauncher(std::string_view line)
{
    std::fputs((std::string(ControlMark) + Printable(line) + '\n').c_str(), stderr);
}

/// Returns the lines that the launcher has written since the last call, without waiting. It ends the process if the
/// launcher is gone.
inline std::vector<std::string> LinesFromLauncher()
{
    static std::string pending;
    std::array<char, 4096> buffer{};
    for (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) > 0;)
    {
        const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
        if (size <= 0)
            std::_Exit(EXIT_FAILURE);
        pending.append(buffer.data(), static_cast<size_t>(size));
    }
    std::vector<std::string> lines;
    for (size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1))
        lines.push_back(pending.substr(0, end));
    return lines;
}

inline std::string ControlPacket(std::string_view line)
{
    return Packet{{Packet::Kind::Control}, {}, line}.Bytes();
}
} // namespace lockstep::tools
