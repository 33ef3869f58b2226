#include "Base/Environment.h"

#include "Base/Errors.h"

#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdlib>

namespace lockstep
{
namespace
{
std::string_view TextOf(const char* variable)
{
    const char* text = std::getenv(variable);
    return text ? text : "";
}
} // namespace

std::string HostName()
{
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

bool IsSet(const char* variable)
{
    return !TextOf(variable).empty();
}

std::string TextSetting(const char* variable, const std::string& fallback)
{
    return IsSet(variable) ? std::string(TextOf(variable)) : fallback;
}

std::optional<double> NumberSetting(const char* variable)
{
    const std::string_view text = TextOf(variable);
    if (text.empty())
        return std::nullopt;
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end() || !std::isfinite(number) || number < 0)
        ThrowInvalidArgument("the environment variable {} is '{}', but must be a number of at least 0", variable, text);
    return number;
}
} // namespace lockstep
