// BrainScript's built-in functions on numbers, strings and arrays.
#include "BrainScript/Language/Interpreter.h"
#include "BrainScript/Text/Words.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace lockstep::brainscript
{
namespace
{
Value CountedText(const Call& call, std::string text)
{
    call.interpreter.Spend(0, text.size(), {}, &call.frame);
    return text;
}

std::vector<Lazy*> ItemsOrItself(const Call& call, const std::string& name)
{
    const Array* array = As<Array>(call.Get(name));
    return array ? array->items : std::vector{call.Argument(name)};
}

Array* NewArray(const Call& call, size_t count)
{
    if (count > MostArrayItems)
        call.Fail(fmt::format("this array has {} items, but the limit is {}", count, MostArrayItems));
    call.interpreter.Spend(0, count * sizeof(void*), {}, &call.frame);
    return call.interpreter.New<Array>();
}

Value Length(const Call& call)
{
    const Value value = call.Get("x");
    if (const std::string* text = std::get_if<std::string>(&value))
        return static_cast<double>(Wide(*text).size());
    const Array* array = As<Array>(value);
    if (!array || array->first != 0)
        call.Fail("x", "x must be a string, or an array that starts at index 0");
    return static_cast<double>(array->items.size());
}

// The argument `format` is the part of a printf conversion between the % and the letter.
Value Formatted(const Call& call)
{
    const Value value = call.Get("value");
    const std::string format = call.String("format");
    const size_t width = std::min(format.find_first_not_of("-+ 0"), format.size());
    const size_t dot = std::min(format.find('.'), format.size());
    if (format.find_first_not_of(".0123456789", width) != std::string::npos || dot > width + 3 ||
        format.size() > dot + 4 || std::ranges::count(format, '.') > 1)
        call.Fail("format", "format must be flags, a width and a precision as in printf, such as '08.3'");
    const auto printed = [&](const char* letter, auto argument) {
        const std::string pattern = "%" + format + letter;
        std::string text(static_cast<size_t>(std::snprintf(nullptr, 0, pattern.c_str(), argument)), ' ');
        std::snprintf(text.data(), text.size() + 1, pattern.c_str(), argument);
        return CountedText(call, text);
    };
    if (const std::optional<int> whole = WholeNumberOf(value))
        return printed("d", *whole);
    const double* number = std::get_if<double>(&value);
    return number ? printed("f", *number) : printed("s", Shown(value).c_str());
}

Value Replaced(const Call& call)
{
    const std::string text = call.String("s");
    const std::string from = call.String("from");
    const std::string to = call.String("to");
    std::string result;
    size_t done = 0;
    for (size_t next = 0; !from.empty() && (next = text.find(from, done)) != std::string::npos;
         done = next + from.size())
    {
        call.interpreter.Spend(1, to.size(), {}, &call.frame);
        result.append(text, done, next - done).append(to);
    }
    return result.append(text, done);
}

Value Substring(const Call& call)
{
    const std::wstring text = Wide(call.String("s"));
    const ptrdiff_t begin = call.Integer("begin");
    const int count = call.Integer("num");
    const auto first = static_cast<size_t>(begin < 0 ? std::ssize(text) + begin : begin);
    return Narrow(text.substr(std::min(first, text.size()), count < 0 ? text.size() : static_cast<size_t>(count)));
}

Value Printed(const Call& call)
{
    std::string line;
    for (const Value& item : call.Items("value"))
        line += (line.empty() ? "" : " : ") + Shown(item);
    call.interpreter.Print(line);
    return call.Get("value");
}

int Divisor(const Call& call)
{
    if (call.Integer("y") == 0)
        call.Fail("y", "y cannot be 0");
    return call.Integer("y");
}

Value IsSameObject(const Call& call)
{
    const Value first = call.Get("a");
    const Value second = call.Get("b");
    return (As<Object>(first) && first == second) || (call.IsNone("a") && call.IsNone("b"));
}
} // namespace

void DefineBuiltIns(Interpreter& interpreter)
{
    interpreter.Define("Fail(what)", [](Call& call) -> Value {
        Interpreter::Fail(call.frame.position, call.frame.caller, Shown(call.Get("what")));
    });
    interpreter.Define("Print(value, format = '')", Printed);
    interpreter.Define("Format(value, format)", Formatted);
    interpreter.Define("Replace(s, from, to)", Replaced);
    interpreter.Define("Substr(s, begin, num)", Substring);
    interpreter.Define("Chr(c)",
                       [](Call& call) { return Narrow(std::wstring(1, static_cast<wchar_t>(call.Size("c")))); });
    interpreter.Define("Length(x)", Length);
    interpreter.Define("Mod(x, y)", [](Call& call) { return static_cast<double>(call.Integer("x") % Divisor(call)); });
    interpreter.Define("IntDiv(x, y)", [](Call& call) {
        const int quotient = call.Integer("x") / Divisor(call);
        return static_cast<double>(quotient);
    });
    interpreter.Define("IsSameObject(a, b)", IsSameObject);
    interpreter.Define("IsArray(a)", [](Call& call) { return As<Array>(call.Get("a")) != nullptr; });
    interpreter.Define("IsDouble(a)", [](Call& call) { return std::holds_alternative<double>(call.Get("a")); });
    interpreter.Define("IsBool(a)", [](Call& call) { return std::holds_alternative<bool>(call.Get("a")); });
    interpreter.Define("Repeat(N, what)", [](Call& call) -> Value {
        const auto count = static_cast<size_t>(std::max(call.Integer("N"), 0));
        Array* array = NewArray(call, count);
        array->items.assign(count, call.Argument("what"));
        return array;
    });
    interpreter.Define("_ConcatArrays(aOrScalar, bOrScalar)", [](Call& call) -> Value {
        const std::vector<Lazy*> first = ItemsOrItself(call, "aOrScalar");
        const std::vector<Lazy*> second = ItemsOrItself(call, "bOrScalar");
        Array* array = NewArray(call, first.size() + second.size());
        array->items = first;
        array->items.insert(array->items.end(), second.begin(), second.end());
        return array;
    });
}
} // namespace lockstep::brainscript
