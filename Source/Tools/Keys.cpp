#include "Tools/Keys.h"

#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace lockstep::tools
{
namespace
{
std::string Suggestion(const std::string& typed, const Words& choices, const char* plural)
{
    const std::string question = brainscript::DidYouMean(typed, choices);
    return fmt::format("{} The {} are {}.", question.empty() ? "." : question, plural, fmt::join(choices, ", "));
}

} // namespace

std::optional<size_t> WholeNumber(std::string_view text)
{
    return brainscript::Parsed<size_t>(text);
}

Keys::Keys(std::span<const std::string> arguments)
{
    for (auto word = arguments.begin(); word != arguments.end(); ++word)
    {
        if (*word == "--")
        {
            m_program.assign(word + 1, arguments.end());
            return;
        }
        if (*word == "--help" || *word == "-h")
        {
            m_wantsHelp = true;
            return;
        }
        const bool isOption = word->starts_with("--");
        const std::string setting = word->substr(isOption ? 2 : 0);
        const size_t equals = setting.find('=');
        const std::string key = setting.substr(0, equals);
        if (equals == std::string::npos && !isOption)
            throw UsageError(fmt::format("'{}' is neither key=value nor --key value. A program comes after --, as in: "
                                         "workers=2 -- ./train",
                                         *word));
        if (equals == std::string::npos && (word + 1 == arguments.end() || word[1] == "--"))
            throw UsageError(fmt::format("{} needs a value", *word));
        if (!m_values.emplace(key, equals == std::string::npos ? *++word : setting.substr(equals + 1)).second)
            throw UsageError(fmt::format("{} is given twice", key));
    }
}

void Keys::AllowOnly(const Words& known) const
{
    for (const auto& [key, value] : m_values)
        if (std::ranges::count(known, key) == 0)
            throw UsageError(fmt::format("unknown key '{}'{}", key, Suggestion(key, known, "keys")));
}

std::optional<std::string> Keys::Text(const std::string& key) const
{
    const auto found = m_values.find(key);
    return found == m_values.end() ? std::nullopt : std::optional(found->second);
}

void RequireChoice(const std::string& key, const std::string& value, const Words& choices)
{
    if (std::ranges::count(choices, value) == 0)
        throw UsageError(fmt::format("{} cannot be '{}'{}", key, value, Suggestion(value, choices, "choices")));
}

std::optional<std::string> Keys::Choice(const std::string& key, const Words& choices) const
{
    std::optional<std::string> value = Text(key);
    if (value)
        RequireChoice(key, *value, choices);
    return value;
}

std::optional<size_t> Keys::Count(const std::string& key, size_t least, size_t most) const
{
    const std::optional<std::string> text = Text(key);
    if (!text)
        return std::nullopt;
    const std::optional<size_t> count = WholeNumber(*text);
    if (!count || *count < least || *count > most)
        throw UsageError(fmt::format("{} is '{}', but must be a whole number from {} to {}", key, *text, least, most));
    return count;
}

std::optional<double> Keys::Number(const std::string& key) const
{
    const std::optional<std::string> text = Text(key);
    if (!text)
        return std::nullopt;
    const std::optional<double> number = brainscript::Parsed<double>(*text);
    if (!number || !std::isfinite(*number) || *number < 0)
        throw UsageError(fmt::format("{} is '{}', but must be a number of at least 0", key, *text));
    return number;
}
} // namespace lockstep::tools
