// Evaluates BrainScript lazily, in CNTK's order, since that order numbers the parameters' seeds.
#pragma once

#include "BrainScript/Language/Parser.h"
#include "BrainScript/Language/Value.h"

#include <optional>

namespace lockstep::brainscript
{
constexpr size_t MostNestedEvaluations = 30'000;
constexpr size_t MostArrayItems = 100'000;
constexpr size_t MostEvaluations = 2'000'000;
constexpr size_t MostTextBytes = size_t{256} << 20;

using NativeBody = std::function<Value(Call&)>;

/// What a native function sees of its call. Asking for an argument evaluates it, and checks its kind.
class Call
{
public:
    Call(Interpreter& owner, const Frame& made) : interpreter(owner), frame(made) {}

    Lazy* Argument(const std::string& name) const;
    Value Get(const std::string& name) const;

    /// Whether the argument is `None`, the empty array.
    bool IsNone(const std::string& name) const;

    double Number(const std::string& name) const;
    int Integer(const std::string& name) const;
    size_t Size(const std::string& name) const;
    bool Boolean(const std::string& name) const;
    std::string String(const std::string& name) const;
    Callable& Function(const std::string& name) const;

    /// These take one item or an array, whose nested arrays are flattened.
    std::vector<Value> Items(const std::string& name) const;
    std::vector<size_t> Sizes(const std::string& name) const;
    std::vector<bool> Booleans(const std::string& name) const;

    /// Calls `function` from here. If it makes a node, that is named by this call's path and `suffix`.
    Value Apply(const Value& function, const std::vector<Lazy*>& arguments, const std::string& suffix = "") const;

    /// These throw an Error at the call, or at one argument.
    [[noreturn]] void Fail(const std::string& message) const;
    [[noreturn]] void Fail(const std::string& name, const std::string& message) const;

    Interpreter& interpreter;
    const Frame& frame;
};

class Interpreter
{
public:
    explicit Interpreter(std::vector<std::filesystem::path> includeFolders = {});
    virtual ~Interpreter() = default;

    /// Adds a global native function. The signature is BrainScript, such as "Dense(outDim, bias = true)".
    void Define(const std::string& signature, NativeBody body);

    /// The same as a value, such as the function that a layer returns.
    Callable* Native(const std::string& signature, NativeBody body);

    /// Adds the members `name = value ...` of a text to the globals.
    void DefineAll(const SourceText& members);

    /// Runs `work`, which may evaluate, on a stack that is deep enough for MostNestedEvaluations.
    static void WithDeepStack(const std::function<void()>& work);

    Value Evaluate(const SourceText& expression);
    const Value& Force(Lazy* lazy);
    Lazy* Ready(Value value, const Position& position = {});
    Lazy* Later(std::function<Value()> compute, const Position& position, const Frame* frame);

    /// `site` gives the position, caller and path; its arguments are the optional ones.
    Value Apply(const Value& function, const std::vector<Lazy*>& positional, Frame site);

    /// One item, or those of an array and the arrays in it.
    std::vector<Value> Flatten(Lazy* lazy);

    template <typename Type>
    Type* New()
    {
        return static_cast<Type*>(m_objects.emplace_back(new Type()).get());
    }

    Record& Globals() { return *m_globals; }

    /// Throws an Error with the chain of calls from `frame` outwards.
    [[noreturn]] static void Fail(Position position, const Frame* frame, const std::string& message);

    /// Counts work and memory against the limits.
    void Spend(size_t evaluations, size_t textBytes, const Position& position, const Frame* frame);

    /// Where `Print` writes.
    virtual void Print(const std::string& /*line*/) {}

protected:
    /// `new Type { ... }`.
    virtual Value Construct(const std::string& type, Record& members, const Frame& site);

    /// An operator, or "if", that has an object of the library among its operands. Nothing if it does not apply.
    virtual std::optional<Value> Operate(const std::string& symbol, const std::vector<Value>& operands,
                                         const Frame& site);

private:
    class Nesting;
    struct Context;

    Value Evaluate(const Expression& expression, const Context& context);
    Lazy* Defer(const Expression& expression, const Context& context);
    Value Lookup(Object& owner, const Expression& name, const Context& context);
    Callable* Closure(const Expression& function, const Context& context);
    Record* RecordOf(const Expression& record, const Context& context);
    void AddMembers(Record& record, const Expression& members, const std::string& path);
    Value ListOf(const Expression& list, const Context& context);
    Value RangeOf(const Expression& range, const Context& context);
    Value ItemOf(const Expression& index, const Context& context);
    Value CallOf(const Expression& call, const Context& context);
    Value ConditionOf(const Expression& condition, const Context& context);
    Value OperationOf(const Expression& operation, const Context& context);
    Value Operated(const Expression& operation, const std::vector<Value>& operands, const Context& context);
    int IntegerOf(const Expression& expression, const Context& context);
    const Frame& SiteOf(const Expression& operation, const Context& context);
    void AppendItems(Lazy* lazy, std::vector<Value>& items);

    std::vector<std::filesystem::path> m_includeFolders;
    Syntax m_syntax;
    std::map<std::string, const Expression*> m_signatures;
    std::vector<std::unique_ptr<Object>> m_objects;
    std::deque<Lazy> m_lazies;
    std::deque<Frame> m_frames;
    Record* m_globals;
    const Frame* m_running = nullptr;
    size_t m_depth = 0;
    size_t m_evaluations = 0;
    size_t m_textBytes = 0;
};

/// Nothing unless the value is a whole number that an int can hold.
std::optional<int> WholeNumberOf(const Value& value);

/// A value as `Print` shows it.
std::string Shown(const Value& value);
} // namespace lockstep::brainscript
