#include "Tools/HostMessage.h"

#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>

#include <algorithm>

namespace lockstep::tools
{
namespace
{
constexpr std::string_view MessageMark = "\x1elockstep-host-1 ";
constexpr char WordSeparator = '\x1f';

// A character that has a meaning in a line is written as a backslash and the letter at the same index.
constexpr std::string_view SpecialCharacters = "\\\n\r\x1e\x1f";
constexpr std::string_view EscapeLetters = "bnrms";

std::string EncodeWord(std::string_view word)
{
    std::string text;
    for (const char character : word)
    {
        const size_t index = SpecialCharacters.find(character);
        text += index == std::string_view::npos ? std::string{character} : std::string{'\\', EscapeLetters[index]};
    }
    return text;
}

std::string DecodeWord(std::string_view text)
{
    std::string word;
    for (size_t at = 0; at < text.size(); ++at)
    {
        const bool isEscape = text[at] == '\\' && at + 1 < text.size();
        const size_t index = isEscape ? EscapeLetters.find(text[++at]) : std::string_view::npos;
        word += index == std::string_view::npos ? text[at] : SpecialCharacters[index];
    }
    return word;
}
} // namespace

// A full stop ends the line, which shows that a broken connection has not cut it short.
std::string HostMessage::Text() const
{
    std::string text = fmt::format("{0}{1}{3}{2}{3}", MessageMark, static_cast<int>(kind), number, WordSeparator);
    for (const std::string& word : words)
        text += EncodeWord(word) + WordSeparator;
    return text + ".\n";
}

std::optional<HostMessage> HostMessage::Parse(std::string_view line)
{
    const size_t start = line.rfind(MessageMark);
    if (start == std::string_view::npos)
        return std::nullopt;
    Words fields;
    boost::split(fields, line.substr(start + MessageMark.size()), [](char c) { return c == WordSeparator; });
    if (fields.size() < 3 || fields.back() != ".\n")
        return std::nullopt;
    const std::optional<size_t> kind = WholeNumber(fields[0]);
    const std::optional<size_t> number = WholeNumber(fields[1]);
    if (!kind || !number || *kind > static_cast<size_t>(Kind::Placed))
        return std::nullopt;
    HostMessage message{static_cast<Kind>(*kind), *number, Words(fields.size() - 3)};
    std::transform(fields.begin() + 2, fields.end() - 1, message.words.begin(), DecodeWord);
    return message;
}

// The variables come first, as NAME=VALUE or as the NAME to remove, and an empty word ends them.
Words WordsOf(const Command& command)
{
    Words words;
    for (const auto& [name, value] : command.environment)
        words.push_back(value ? name + '=' + *value : name);
    words.emplace_back();
    words.insert(words.end(), command.words.begin(), command.words.end());
    return words;
}

Command CommandFrom(const Words& words)
{
    Command command;
    size_t index = 0;
    for (; !words.at(index).empty(); ++index)
    {
        const size_t equals = words[index].find('=');
        command.environment[words[index].substr(0, equals)] =
            equals == std::string::npos ? std::nullopt : std::optional(words[index].substr(equals + 1));
    }
    command.words.assign(words.begin() + static_cast<ptrdiff_t>(index) + 1, words.end());
    return command;
}
} // namespace lockstep::tools
