// What BrainScript expressions evaluate to. The Interpreter owns every object, so plain pointers may form cycles.
#pragma once

#include "BrainScript/Text/Source.h"

#include <functional>
#include <map>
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
    /// A member of a record whose value this is. `frame` is the call in whose body that record is written.
    struct Binding
    {
        std::string member;
        const Frame* frame;
    };

    virtual ~Object() = default;

    /// For messages, such as "a record".
    virtual const char* Kind() const = 0;

    /// What `object.name` gives, or null.
    virtual Lazy* Member(Interpreter& /*interpreter*/, const std::string& /*name*/) { return nullptr; }
    virtual std::vector<std::string> MemberNames() const { return {}; }

    std::vector<Binding> bindings; ///< The innermost comes first.
};

/// Null unless the value is such an object.
template <typename Type>
Type* As(const Value& value)
{
    Object* const* object = std::get_if<Object*>(&value);
    return object ? dynamic_cast<Type*>(*object) : nullptr;
}

const char* KindOf(const Value& value);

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
    const Frame* frame = nullptr; ///< The call in whose body it is written.
};

/// Also a scope: a name that it lacks is looked up in `parent`.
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

    /// For messages. The library's own underscore before a name is left out.
    std::string Title() const;

    std::string name; ///< Empty for a lambda.
    std::vector<std::string> positional;
    std::map<std::string, Lazy*> optional; ///< With their defaults.
    std::function<Value(Call&)> body;
    const Expression* source = nullptr; ///< Null for a native function. Closures of one definition share it.
    bool isLibrary = true;              ///< False if the config defines it.
    const Frame* origin = nullptr;      ///< The call that made it, such as a layer's.
};

/// One call of a function. It lasts as long as the Interpreter, so the frames are a trace of the whole evaluation.
struct Frame
{
    const Callable* function = nullptr;
    const Frame* caller = nullptr; ///< The call in whose body this one is written; null at the top level.
    Position position;
    std::string path;                       ///< The name that a node gets if it is the result.
    std::map<std::string, Lazy*> arguments; ///< All of them. One that was left out is `function->optional`'s own.
    Value result;
};
} // namespace lockstep::brainscript
