// A command line of the form `key=value --key value ... -- PROGRAM ARGS`.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace lockstep::tools
{
using Words = std::vector<std::string>;

struct UsageError : std::invalid_argument
{
    using invalid_argument::invalid_argument;
};

/// Nothing unless all of the text is a number from 0 up.
std::optional<size_t> WholeNumber(std::string_view text);

class Keys
{
public:
    explicit Keys(std::span<const std::string> arguments);

    const Words& Program() const { return m_program; }
    bool WantsHelp() const { return m_wantsHelp; }

    /// Throws for any other key, with a suggestion.
    void AllowOnly(const Words& known) const;

    std::optional<std::string> Text(const std::string& key) const;
    std::optional<std::string> Choice(const std::string& key, const Words& choices) const;
    std::optional<size_t> Count(const std::string& key, size_t least, size_t most) const;
    std::optional<double> Number(const std::string& key) const;

private:
    std::map<std::string, std::string> m_values;
    Words m_program;
    bool m_wantsHelp = false;
};

/// Throws unless the value is one of the choices, with a suggestion.
void RequireChoice(const std::string& key, const std::string& value, const Words& choices);
} // namespace lockstep::tools
