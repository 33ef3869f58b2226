#include "Base/Errors.h"

#include "Lockstep/Common.h"

#include <array>
#include <cstdarg>
#include <cstdio>

void lockstep::ThrowNotSupportedYet(std::string_view what)
{
    ThrowLogicError("{} is not supported yet", what);
}

namespace CNTK
{
namespace
{
std::string Printed(const char* format, va_list arguments)
{
    std::array<char, 4096> text{};
    return std::vsnprintf(text.data(), text.size(), format, arguments) < 0 ? format : text.data();
}
} // namespace

void InvalidArgument(const char* format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const std::string message = Printed(format, arguments);
    va_end(arguments);
    throw std::invalid_argument(message);
}

void RuntimeError(const char* format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const std::string message = Printed(format, arguments);
    va_end(arguments);
    throw std::runtime_error(message);
}

void LogicError(const char* format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const std::string message = Printed(format, arguments);
    va_end(arguments);
    throw std::logic_error(message);
}
} // namespace CNTK
