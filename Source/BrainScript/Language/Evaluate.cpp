// Evaluates each kind of expression, except for operators, which are in Operators.cpp.
#include "BrainScript/Language/Interpreter.h"
#include "BrainScript/Text/Words.h"

#include <fmt/core.h>

#include <utility>

namespace lockstep::brainscript
{
// A path stops growing at a length that nobody would type. Otherwise a deep recursion would need quadratic memory.
Interpreter::Context Interpreter::Context::Plus(const std::string& suffix) const
{
    constexpr size_t longestPath = 500;
    return {scope, path.size() < longestPath ? path + suffix : path};
}

Value Interpreter::Evaluate(const Expression& expression, const Context& context)
{
    using Kind = Expression::Kind;
    const Frame* frame = context.scope->frame;
    const Nesting nesting(*this, expression.position, frame);
    switch (expression.kind)
    {
    case Kind::Number: return expression.number;
    case Kind::Boolean: return expression.number != 0;
    case Kind::String: Spend(0, expression.text.size(), expression.position, frame); return expression.text;
    case Kind::Name: return Lookup(*context.scope, expression, context);
    case Kind::Index: return ItemOf(expression, context);
    case Kind::Call: return CallOf(expression, context);
    case Kind::Function: return Closure(expression, context);
    case Kind::Record: return RecordOf(expression, context);
    case Kind::List: return ListOf(expression, context);
    case Kind::Range: return RangeOf(expression, context);
    case Kind::Condition: return ConditionOf(expression, context);
    case Kind::Unary:
    case Kind::Binary: return OperationOf(expression, context);
    case Kind::Member:
    case Kind::New: break;
    }

    // Paths start afresh inside `new ComputationNetwork`, so its nodes are named after its own members.
    const bool isNetwork = expression.kind == Kind::New && expression.text == "ComputationNetwork";
    const Value operand = Evaluate(*expression.operands[0], isNetwork ? Context{context.scope, ""} : context);
    if (expression.kind == Kind::Member && As<Object>(operand))
        return Lookup(*As<Object>(operand), expression, context);
    if (expression.kind == Kind::New && As<Record>(operand))
        return Construct(expression.text, *As<Record>(operand), SiteOf(expression, context));
    Fail(expression.operands[0]->position, frame, fmt::format("this is {}, but must be a record", KindOf(operand)));
}

Lazy* Interpreter::Defer(const Expression& expression, const Context& context)
{
    Spend(0, context.path.size(), expression.position, context.scope->frame);
    return Later([this, &expression, context] { return Evaluate(expression, context); }, expression.position,
                 context.scope->frame);
}

Value Interpreter::Lookup(Object& owner, const Expression& name, const Context& context)
{
    if (Lazy* member = owner.Member(*this, name.text))
        return Force(member);
    const std::string problem = name.kind == Expression::Kind::Name
                                    ? fmt::format("'{}' is not defined", name.text)
                                    : fmt::format("this is {} without a member '{}'", owner.Kind(), name.text);
    Fail(name.position, context.scope->frame, problem + DidYouMean(name.text, owner.MemberNames()));
}

Callable* Interpreter::Closure(const Expression& function, const Context& context)
{
    auto* closure = New<Callable>();
    closure->name = function.text;
    closure->source = &function;
    closure->isLibrary = function.position.file && function.position.file->isLibrary;
    closure->origin = context.scope->frame;
    Spend(function.operands.size(), function.text.size(), function.position, closure->origin);
    for (size_t i = 1; i < function.operands.size(); ++i)
        closure->positional.push_back(function.operands[i]->text);
    for (const auto& [name, fallback] : function.named)
        closure->optional[name] = Defer(*fallback, context.Inside(name));
    closure->body = [this, &function, outer = context.scope](Call& call) {
        auto* scope = New<Record>();
        scope->members = call.frame.arguments;
        scope->parent = outer;
        scope->frame = &call.frame;
        return Evaluate(*function.operands[0], {scope, call.frame.path});
    };
    return closure;
}

Record* Interpreter::RecordOf(const Expression& record, const Context& context)
{
    auto* made = New<Record>();
    made->parent = context.scope;
    made->frame = context.scope->frame;
    AddMembers(*made, record, context.path);
    return made;
}

void Interpreter::AddMembers(Record& record, const Expression& members, const std::string& path)
{
    for (const auto& member : members.named)
    {
        const Context context = Context{&record, path}.Inside(member.first);
        const auto compute = [this, &member, context] {
            Value value = Evaluate(*member.second, context);
            if (auto* object = As<Object>(value))
                object->bindings.push_back({member.first, context.scope->frame});
            return value;
        };
        Spend(0, context.path.size() + member.first.size(), member.second->position, record.frame);
        record.members[member.first] = Later(compute, member.second->position, record.frame);
    }
}

Value Interpreter::ListOf(const Expression& list, const Context& context)
{
    auto* array = New<Array>();
    for (const Expression* item : list.operands)
        array->items.push_back(Defer(*item, context.Plus(fmt::format("[{}]", array->items.size()))));
    return array;
}

int Interpreter::IntegerOf(const Expression& expression, const Context& context)
{
    const Value value = Evaluate(expression, context);
    if (const std::optional<int> number = WholeNumberOf(value))
        return *number;
    Fail(expression.position, context.scope->frame,
         fmt::format("this is {}, but must be a whole number below 2^31",
                     std::holds_alternative<double>(value) ? Shown(value) : KindOf(value)));
}

Value Interpreter::RangeOf(const Expression& range, const Context& context)
{
    const Frame* frame = context.scope->frame;
    auto* array = New<Array>();
    array->first = IntegerOf(*range.operands[0], context);
    const int64_t count = int64_t{IntegerOf(*range.operands[1], context)} - array->first + 1;
    if (std::cmp_greater(count, MostArrayItems))
        Fail(range.position, frame, fmt::format("this array has {} items, but the limit is {}", count, MostArrayItems));
    const Value function = Evaluate(*range.operands[2], {context.scope, "_lambda"});
    const Position& position = range.operands[2]->position;
    if (!As<Callable>(function))
        Fail(position, frame, fmt::format("this is {}, but must be a function of the index", KindOf(function)));
    for (int64_t index = array->first; index < array->first + count; ++index)
    {
        const std::string path = context.Plus(fmt::format("[{}]", index)).path;
        const auto compute = [this, function, index, &position, frame, path] {
            return Apply(function, {Ready(static_cast<double>(index), position)},
                         {nullptr, frame, position, path, {}, {}});
        };
        Spend(0, path.size(), position, frame);
        array->items.push_back(Later(compute, position, frame));
    }
    return array;
}

Value Interpreter::ItemOf(const Expression& index, const Context& context)
{
    const Value value = Evaluate(*index.operands[0], context.Inside("_vector"));
    const Array* array = As<Array>(value);
    if (!array)
        Fail(index.position, context.scope->frame,
             fmt::format("this indexes {}, which is not an array", KindOf(value)));
    const int64_t wanted = IntegerOf(*index.operands[1], context);
    const int64_t end = array->first + std::ssize(array->items);
    if (wanted < array->first || wanted >= end)
        Fail(index.operands[1]->position, context.scope->frame,
             fmt::format("the index is {}, but the array goes from {} to {}", wanted, array->first, end - 1));
    return Force(array->items[static_cast<size_t>(wanted - array->first)]);
}

Value Interpreter::CallOf(const Expression& call, const Context& context)
{
    const Value function = Evaluate(*call.operands[0], context);
    const Callable* callee = As<Callable>(function);
    std::vector<Lazy*> positional;
    for (size_t i = 0; i + 1 < call.operands.size(); ++i)
    {
        const bool hasName = callee && i < callee->positional.size();
        positional.push_back(Defer(*call.operands[i + 1], hasName ? context.Inside(callee->positional[i]) : context));
    }
    Frame site{nullptr, context.scope->frame, call.position, context.path, {}, {}};
    for (const auto& [name, argument] : call.named)
        site.arguments[name] = Defer(*argument, context.Inside(name));
    return Apply(function, positional, std::move(site));
}

Value Interpreter::ConditionOf(const Expression& condition, const Context& context)
{
    const Value test = Evaluate(*condition.operands[0], context.Inside("if"));
    if (const bool* isTrue = std::get_if<bool>(&test))
        return Evaluate(*condition.operands[*isTrue ? 1 : 2], context);
    if (!As<Object>(test))
        Fail(condition.operands[0]->position, context.scope->frame,
             fmt::format("this is {}, but a condition must be a boolean or a node", KindOf(test)));
    const Value yes = Evaluate(*condition.operands[1], context.Inside("then"));
    return Operated(condition, {test, yes, Evaluate(*condition.operands[2], context.Inside("else"))}, context);
}
} // namespace lockstep::brainscript
