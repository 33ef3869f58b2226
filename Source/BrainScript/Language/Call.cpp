// Evaluates the arguments of a native function, and checks their types.
#include "BrainScript/Language/Interpreter.h"

#include <fmt/core.h>

namespace lockstep::brainscript
{
namespace
{
[[noreturn]] void RefuseArgument(const Call& call, const std::string& name, const Value& value, const char* wanted)
{
    call.Fail(name, fmt::format("{} must be {}, but is {}", name, wanted,
                                std::holds_alternative<double>(value) ? Shown(value) : KindOf(value)));
}

template <typename Type>
Type Checked(const Call& call, const std::string& name, const Value& value, const char* wanted)
{
    if (!std::holds_alternative<Type>(value))
        RefuseArgument(call, name, value, wanted);
    return std::get<Type>(value);
}

size_t CheckedSize(const Call& call, const std::string& name, const Value& value)
{
    const int number = WholeNumberOf(value).value_or(-1);
    if (number < 0)
        RefuseArgument(call, name, value, "a whole number from 0 to 2^31 - 1");
    return static_cast<size_t>(number);
}
} // namespace

Lazy* Call::Argument(const std::string& name) const
{
    return frame.arguments.at(name);
}

Value Call::Get(const std::string& name) const
{
    return interpreter.Force(Argument(name));
}

bool Call::IsNone(const std::string& name) const
{
    const Array* array = As<Array>(Get(name));
    return array && array->items.empty();
}

double Call::Number(const std::string& name) const
{
    return Checked<double>(*this, name, Get(name), "a number");
}

int Call::Integer(const std::string& name) const
{
    if (const std::optional<int> number = WholeNumberOf(Get(name)))
        return *number;
    RefuseArgument(*this, name, Get(name), "a whole number below 2^31");
}

size_t Call::Size(const std::string& name) const
{
    return CheckedSize(*this, name, Get(name));
}

bool Call::Boolean(const std::string& name) const
{
    return Checked<bool>(*this, name, Get(name), "true or false");
}

std::string Call::String(const std::string& name) const
{
    return Checked<std::string>(*this, name, Get(name), "a string");
}

Callable& Call::Function(const std::string& name) const
{
    if (auto* function = As<Callable>(Get(name)))
        return *function;
    RefuseArgument(*this, name, Get(name), "a function");
}

std::vector<Value> Call::Items(const std::string& name) const
{
    return interpreter.Flatten(Argument(name));
}

std::vector<size_t> Call::Sizes(const std::string& name) const
{
    std::vector<size_t> sizes;
    for (const Value& item : Items(name))
        sizes.push_back(CheckedSize(*this, name, item));
    return sizes;
}

std::vector<bool> Call::Booleans(const std::string& name) const
{
    std::vector<bool> flags;
    for (const Value& item : Items(name))
        flags.push_back(Checked<bool>(*this, name, item, "true or false"));
    return flags;
}

Value Call::Apply(const Value& function, const std::vector<Lazy*>& arguments, const std::string& suffix) const
{
    return interpreter.Apply(function, arguments, {nullptr, &frame, frame.position, frame.path + suffix, {}, {}});
}

void Call::Fail(const std::string& message) const
{
    Interpreter::Fail({}, &frame, message);
}

void Call::Fail(const std::string& name, const std::string& message) const
{
    const Lazy& argument = *Argument(name);
    if (!argument.position.file || argument.position.file->isLibrary)
        Fail(message);
    Interpreter::Fail(argument.position, argument.frame, fmt::format("in {}: {}", frame.function->Title(), message));
}
} // namespace lockstep::brainscript
