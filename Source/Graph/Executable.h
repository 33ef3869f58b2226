// A part of the public graph, lowered and compiled.
#pragma once

#include "Compiler/Plan.h"
#include "Graph/VariableFields.h"

namespace lockstep
{
class PrimitiveFunction;

struct Request
{
    enum class Mode : uint8_t
    {
        Inference,
        Backpropagation, ///< The caller gives the gradients of the roots, after the forward steps.
        Training,        ///< Differentiates the first of `sums`.
    };

    Mode mode = Mode::Inference;
    std::vector<Variable> sums; ///< Added up over the minibatch, they are the plan's first outputs, as doubles.
    std::vector<Variable> outputs;
    std::vector<Variable> roots;
    std::vector<Variable> leaves;    ///< What to differentiate by.
    std::vector<Variable> counted{}; ///< Variables of which only the number of samples is wanted.

    /// All of the above.
    std::vector<Variable> Variables() const;
};

/// What a plan must know of the data beforehand.
struct Sizes
{
    std::unordered_map<Variable, NDShape> shapes; ///< Of the inputs with free dimensions.

    /// The sample count for each set of dynamic axes. Empty if the plan serves any.
    std::vector<std::pair<std::vector<Axis>, size_t>> rows;

    size_t RowsAlong(const std::vector<Axis>& axes) const
    {
        for (const auto& [known, count] : rows)
            if (known == axes)
                return count;
        return 0;
    }

    bool operator==(const Sizes&) const = default;
};

struct Executable
{
    /// What goes into one input slot of the plan.
    struct Input
    {
        enum class Source : uint8_t
        {
            Argument,
            StoredValue,
            RootGradient,
            Positions,
        };

        Source source;
        Variable variable;
        ir::Type type;
        NDShape shape;
    };

    /// Values with the same dynamic axes share a layout, unless ToBatch has given them another number of rows.
    struct Layout
    {
        std::vector<Axis> axes;
        size_t fixedRows = 0;

        bool operator==(const Layout&) const = default;
    };

    enum class Moment : uint8_t
    {
        AfterForward,
        AfterPass,
    };

    /// An output of the plan that becomes the value of a parameter or constant.
    struct Store
    {
        Variable target;
        size_t output;
        Moment moment;
    };

    /// A use of a program's own function.
    struct Call
    {
        CNTK::FunctionPtr function;
        std::vector<ir::Type> operands;
        std::vector<ir::Type> outputs;
    };

    /// Without `optimize` the plan follows the graph to the letter.
    explicit Executable(Request what, bool optimize = true, const Sizes& sizes = {});

    bool IsRandom() const;

    /// Whether an attribute has changed since.
    bool IsOutdated() const;

    Request request;
    std::unordered_map<Variable, ir::Type> types; ///< Of the request's variables.
    std::vector<Layout> layouts;
    std::vector<Input> inputs;
    std::vector<Store> stores;
    std::vector<Call> calls;
    std::vector<std::pair<std::shared_ptr<PrimitiveFunction>, size_t>> revisions;
    compiler::Plan plan;
};
} // namespace lockstep
