// Parsing a command line of the form `key=value --key value ... -- PROGRAM ARGS`.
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

/// A mistake on the command line. It makes the program exit with status 2.
struct UsageError : std::invalid_argument
{
    using invalid_argument::invalid_argument;
};

/// Parses a non-negative integer. Returns nullopt if `text` contains anything else.
std::optional<size_t> WholeNumber(std::string_view text);

class Keys
{
public:
    explicit Keys(std::span<const std::string> arguments);

    const Words& Program() const { return m_program; }
    bool WantsHelp() const { return m_wantsHelp; }

    void SetDefault(const std::string& key, const std::string& value) { m_values.emplace(key, value); }

    /// Throws if a key is not in `known`, and suggests the nearest one that is.
    void AllowOnly(const Words& known) const;

    /// These return nullopt if the key was not given, and throw a UsageError if its value is not allowed.
    std::optional<std::string> Text(const std::string& key) const;
    std::optional<std::string> Choice(const std::string& key, const Words& choices) const;
    std::optional<size_t> Count(const std::string& key, size_t least, size_t most) const;
    std::optional<double> Number(const std::string& key) const;

private:
    std::map<std::string, std::string> m_values;
    Words m_program;
    bool m_wantsHelp = false;
};

/// Throws unless `value` is one of `choices`, and suggests the nearest choice.
void RequireChoice(const std::string& key, const std::string& value, const Words& choices);
} // namespace lockstep::tools
