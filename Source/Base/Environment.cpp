#include "Base/Environment.h"

#include "Base/Errors.h"

#include <charconv>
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

bool IsSet(const char* variable)
{
    return !TextOf(variable).empty();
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
