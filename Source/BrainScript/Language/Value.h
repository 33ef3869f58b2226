// The values that BrainScript expressions evaluate to. The Interpreter owns every object, so objects refer to each
// other with plain pointers, which may form cycles.
#pragma once

#include "BrainScript/Text/Source.h"

#include <functional>
#include <map>
#include <optional>
#include <variant>

namespace lockstep::brainscript
{
class Call;
struct Expression;
struct Frame;
class Interpreter;
struct Lazy;
struct Object;

using Value = std::variant<double, bool, std::string, Object*>;

struct Object
{
    /// Records that this object is the value of a record's member. `frame` is the call whose body contains that record.
    struct Binding
    {
        std::string member;
        const Frame* frame;
    };

    virtual ~Object() = default;

    /// Describes the object's type for messages, such as "a record".
    virtual const char* Kind() const = 0;

    /// Returns what `object.name` evaluates to, or null if there is no such member.
    virtual Lazy* Member(Interpreter& /*interpreter*/, const std::string& /*name*/) { return nullptr; }
    virtual std::vector<std::string> MemberNames() const { return {}; }

    std::vector<Binding> bindings; ///< The innermost binding comes first.
};

/// Returns the value as an object of this type, or null if it is something else.
template <typename Type>
Type* As(const Value& value)
{
    Object* const* object = std::get_if<Object*>(&value);
    return object ? dynamic_cast<Type*>(*object) : nullptr;
}

const char* KindOf(const Value& value);

/// Returns the value as an int if it is a whole number in range, and otherwise nothing.
std::optional<int> WholeNumberOf(const Value& value);

/// Formats a value as `Print` shows it.
std::string Shown(const Value& value);

/// A value that is computed when Interpreter::Force first asks for it.
struct Lazy
{
    enum class State
    {
        Waiting,
        Running,
        Done,
    };

    State state = State::Waiting;
    Value value;
    std::function<Value()> compute;
    Position position;
    const Frame* frame = nullptr; ///< The call whose body contains the expression.
};

/// A record is also a scope: a name that it lacks is looked up in `parent`.
struct Record : Object
{
    const char* Kind() const override { return "a record"; }
    Lazy* Member(Interpreter& interpreter, const std::string& name) override;
    std::vector<std::string> MemberNames() const override;

    std::map<std::string, Lazy*> members;
    Record* parent = nullptr;
    const Frame* frame = nullptr;
};

struct Array : Object
{
    const char* Kind() const override { return "an array"; }

    int first = 0;
    std::vector<Lazy*> items;
};

struct Callable : Object
{
    const char* Kind() const override { return "a function"; }

    /// The function's name for messages. A library function's leading underscore is left out.
    std::string Title() const;

    std::string name; ///< Empty for a lambda.
    std::vector<std::string> positional;
    std::map<std::string, Lazy*> optional; ///< The named parameters, with their default values.
    std::function<Value(Call&)> body;
    const Expression* source = nullptr; ///< Null for a native function. All closures of one definition share it.
    bool isLibrary = true;              ///< False if the config defines it.
    const Frame* origin = nullptr;      ///< The call that created this function, such as that of a layer.
};

/// One call of a function. Frames last as long as the Interpreter, so together they are a trace of the whole
/// evaluation.
struct Frame
{
    const Callable* function = nullptr;
    const Frame* caller = nullptr; ///< The call whose body contains this call, or null at the top level.
    Position position;
    std::string path; ///< The name that the result gets if it is a node.

    /// All arguments, by parameter name. One that was omitted is the same Lazy as the default in `function->optional`.
    std::map<std::string, Lazy*> arguments;
    Value result;
};
} // namespace lockstep::brainscript
