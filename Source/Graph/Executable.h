// A part of the public graph, lowered and compiled.
#pragma once

#include "Compiler/Plan.h"
#include "Graph/VariableFields.h"

namespace lockstep
{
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
    std::vector<Variable> leaves; ///< What to differentiate by.

    bool operator==(const Request&) const = default;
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
    };

    /// Without `optimize` the plan follows the graph to the letter.
    explicit Executable(Request what, bool optimize = true);

    /// For a variable that the request depends on.
    ir::Type TypeOf(const Variable& variable) const;

    bool IsRandom() const;

    Request request;
    std::vector<std::vector<Axis>> layouts; ///< Variables with the same dynamic axes share a layout.
    std::vector<Input> inputs;
    compiler::Plan plan;
};
} // namespace lockstep
