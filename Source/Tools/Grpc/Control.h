// The lines by which the launchers of a job across sites tell each other what happens. Each launcher talks to a process
// of lockstep-grpc, through that process's standard input and standard error.
//
// A launcher says:
//   ready [SETTINGS]           It can start an attempt. The coordinator's launcher adds the settings of the job.
//   ended RANK STATUS JOINED STOPPED [ERROR]      STOPPED says whether the launcher had told the worker to end.
//   signal NUMBER
//   bye [CAUSE]                It is about to exit.
//
// A launcher is told:
//   listening PORT             The invitations are written. Only the coordinator's launcher is told this.
//   gateway SOCKET PID         Where the workers connect. Only a site's launcher is told this.
//   start FIRST WORKERS SITES SETTINGS     Its ranks begin at FIRST.
//   ended ...                  All launchers, also the one that has said it, get these in the same order.
//   signal NUMBER WHO          Another launcher has got a signal.
//   lost FIRST END CAUSE       Nothing more will be heard of the ranks from FIRST to before END.
//   note TEXT                  This is for the user.
#pragma once

#include <algorithm>
#include <sstream>
#include <string>

namespace lockstep::tools
{
/// Begins each line to a launcher, which tells it from what gRPC may print.
constexpr std::string_view ControlMark = "\x1elockstep-grpc ";

/// Makes text that may come from another site fit for one line of a terminal.
inline std::string Printable(std::string_view text)
{
    std::string line(text.substr(0, 2000));
    std::ranges::replace_if(line, [](unsigned char character) { return character < ' ' || character == 0x7f; }, ' ');
    return line.erase(line.find_last_not_of(' ') + 1);
}

/// Reads the words of a line in turn. A number that is missing or malformed reads as 0.
class ControlLine
{
public:
    explicit ControlLine(std::string_view text) : m_words(Printable(text)) { m_words >> m_kind; }

    const std::string& Kind() const { return m_kind; }

    template <typename Word = size_t>
    Word Next()
    {
        Word word{};
        m_words >> word;
        return word;
    }

    std::string Rest()
    {
        std::string rest;
        std::getline(m_words >> std::ws, rest);
        return rest;
    }

private:
    std::istringstream m_words;
    std::string m_kind;
};
} // namespace lockstep::tools
