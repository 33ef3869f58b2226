// Operators on numbers, strings, booleans, functions and arrays. Operators on nodes go to Interpreter::Operate.
#include "BrainScript/Language/Interpreter.h"

#include <fmt/core.h>

#include <cmath>

namespace lockstep::brainscript
{
namespace
{
// The name of an operand in a node's path. As in CNTK, the operands of >= are named like those of >.
std::string OperandName(const Expression& operation, size_t index)
{
    static const std::map<std::string, std::string> names{
        {"*", "Times"}, {"/", "Div"},  {".*", "ElementTimes"}, {"**", "Pow"},    {"%", "Mod"},   {"+", "Plus"},
        {"-", "Minus"}, {"<", "LT"},   {"==", "Equal"},        {">", "GT"},      {">=", "GT"},   {"!=", "NotEqual"},
        {"<=", "LE"},   {"&&", "And"}, {"||", "Or"},           {">>", "Before"}, {"<<", "Shift"}};
    if (operation.kind == Expression::Kind::Unary)
        return operation.text == "!" ? "_not" : "_negate";
    return fmt::format("{}Args[{}]", names.at(operation.text), index);
}

template <typename Type>
std::optional<Value> Compared(const std::string& symbol, const Type& left, const Type& right)
{
    if (symbol == "==" || symbol == "!=")
        return (left == right) == (symbol == "==");
    if (symbol == "<" || symbol == ">")
        return symbol == "<" ? left < right : left > right;
    if (symbol == "<=" || symbol == ">=")
        return symbol == "<=" ? left <= right : left >= right;
    return std::nullopt;
}

std::optional<Value> OnNumbers(const std::string& symbol, double left, double right)
{
    if (symbol == "+" || symbol == "-")
        return symbol == "+" ? left + right : left - right;
    if (symbol == "*" || symbol == "/")
        return symbol == "*" ? left * right : left / right;
    if (symbol == "%" || symbol == "**")
        return symbol == "%" ? std::fmod(left, right) : std::pow(left, right);
    return Compared(symbol, left, right);
}

std::optional<Value> OnOnePlainValue(const std::string& symbol, const Value& operand)
{
    if (const double* number = std::get_if<double>(&operand); number && symbol != "!")
        return symbol == "-" ? -*number : *number;
    if (const bool* truth = std::get_if<bool>(&operand); truth && symbol == "!")
        return !*truth;
    return std::nullopt;
}

std::optional<Value> OnPlainValues(const std::string& symbol, const Value& left, const Value& right)
{
    if (left.index() != right.index() || As<Object>(left))
        return std::nullopt;
    if (const double* number = std::get_if<double>(&left))
        return OnNumbers(symbol, *number, std::get<double>(right));
    if (const bool* truth = std::get_if<bool>(&left))
        return symbol == "&&" || symbol == "||" ? right : Compared(symbol, *truth, std::get<bool>(right));
    const auto& text = std::get<std::string>(left);
    return symbol == "+" ? text + std::get<std::string>(right) : Compared(symbol, text, std::get<std::string>(right));
}

// `first >> second` is a function with the parameters of `first`. Unlike Sequential, it calls `first` before `second`
// instead of passing its result lazily.
Value Composed(Interpreter& interpreter, Callable* first, Callable* second)
{
    auto* composed = interpreter.New<Callable>();
    composed->positional = first->positional;
    composed->optional = first->optional;
    composed->body = [first, second](Call& call) {
        Frame site{nullptr, &call.frame, call.frame.position, call.frame.path + ".arg", call.frame.arguments, {}};
        std::vector<Lazy*> positional;
        positional.reserve(first->positional.size());
        for (const std::string& name : first->positional)
            positional.push_back(site.arguments.extract(name).mapped());
        const Value inner = call.interpreter.Apply(first, positional, std::move(site));
        return call.Apply(second, {call.interpreter.Ready(inner, call.frame.position)});
    };
    return composed;
}

Value WithoutFirstItems(Interpreter& interpreter, const Array& array, int count)
{
    auto* rest = interpreter.New<Array>();
    rest->items.assign(array.items.begin() + std::min<ptrdiff_t>(count, std::ssize(array.items)), array.items.end());
    return rest;
}
} // namespace

const Frame& Interpreter::SiteOf(const Expression& operation, const Context& context)
{
    auto* function = New<Callable>();
    function->name = operation.kind == Expression::Kind::New ? operation.text : "'" + operation.text + "'";
    Spend(1, context.path.size(), operation.position, context.scope->frame);
    return m_frames.emplace_back(Frame{function, context.scope->frame, operation.position, context.path, {}, {}});
}

Value Interpreter::Operated(const Expression& operation, const std::vector<Value>& operands, const Context& context)
{
    if (const std::optional<Value> result = Operate(operation.text, operands, SiteOf(operation, context)))
        return *result;
    std::string kinds;
    for (const Value& operand : operands)
        kinds += fmt::format("{}{}", kinds.empty() ? "" : " and ", KindOf(operand));
    Fail(operation.position, context.scope->frame, fmt::format("'{}' cannot be applied to {}", operation.text, kinds));
}

Value Interpreter::OperationOf(const Expression& operation, const Context& context)
{
    const std::string& symbol = operation.text;
    Value left = Evaluate(*operation.operands[0], context.Inside(OperandName(operation, 0)));
    if (operation.kind == Expression::Kind::Unary)
    {
        const std::optional<Value> plain = OnOnePlainValue(symbol, left);
        return plain ? *plain : Operated(operation, {left}, context);
    }
    if ((symbol == "&&" || symbol == "||") && left == Value(symbol == "||"))
        return left;

    const Value right = Evaluate(*operation.operands[1], context.Inside(OperandName(operation, 1)));
    if (const std::optional<Value> plain = OnPlainValues(symbol, left, right))
    {
        if (const std::string* text = std::get_if<std::string>(&*plain))
            Spend(0, text->size(), operation.position, context.scope->frame);
        return *plain;
    }
    if (auto* first = As<Callable>(left); first && symbol == ">>" && As<Callable>(right))
    {
        Spend(first->positional.size() + first->optional.size(), 0, operation.position, context.scope->frame);
        return Composed(*this, first, As<Callable>(right));
    }
    if (const int count = WholeNumberOf(right).value_or(-1); symbol == "<<" && As<Array>(left) && count >= 0)
    {
        Spend(0, As<Array>(left)->items.size() * sizeof(void*), operation.position, context.scope->frame);
        return WithoutFirstItems(*this, *As<Array>(left), count);
    }
    return Operated(operation, {left, right}, context);
}
} // namespace lockstep::brainscript
