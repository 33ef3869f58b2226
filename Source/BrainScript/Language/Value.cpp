#include "BrainScript/Language/Value.h"

#include <fmt/core.h>

#include <climits>
#include <cmath>

namespace lockstep::brainscript
{
const char* KindOf(const Value& value)
{
    if (const Object* object = As<Object>(value))
        return object->Kind();
    return std::holds_alternative<double>(value) ? "a number"
           : std::holds_alternative<bool>(value) ? "a boolean"
                                                 : "a string";
}

std::optional<int> WholeNumberOf(const Value& value)
{
    const double* number = std::get_if<double>(&value);
    if (!number || *number != std::floor(*number) || std::abs(*number) > INT_MAX)
        return std::nullopt;
    return static_cast<int>(*number);
}

std::string Shown(const Value& value)
{
    if (const double* number = std::get_if<double>(&value))
        return fmt::format("{}", *number);
    if (const bool* truth = std::get_if<bool>(&value))
        return *truth ? "true" : "false";
    const std::string* text = std::get_if<std::string>(&value);
    return text ? *text : KindOf(value);
}

std::string Callable::Title() const
{
    return name.empty() ? "a lambda" : name.substr(isLibrary && name.starts_with('_') ? 1 : 0);
}

// As in CNTK, `record.name` also finds names in the scopes that enclose the record.
Lazy* Record::Member(Interpreter& /*interpreter*/, const std::string& name)
{
    for (const Record* scope = this; scope; scope = scope->parent)
        if (const auto found = scope->members.find(name); found != scope->members.end())
            return found->second;
    return nullptr;
}

std::vector<std::string> Record::MemberNames() const
{
    std::vector<std::string> names;
    for (const Record* scope = this; scope; scope = scope->parent)
        for (const auto& [name, member] : scope->members)
            names.push_back(name);
    return names;
}
} // namespace lockstep::brainscript
