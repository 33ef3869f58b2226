// A part of the public graph, lowered and compiled.
#pragma once

#include "Compiler/Plan.h"
#include "Graph/LayoutContext.h"
#include "Graph/VariableFields.h"
#include "Tensor/SequenceLayout.h"

#include <boost/container/small_vector.hpp>

#include <map>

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
    bool sharesStatistics = false;   ///< The caller then answers the plan's sums over the ranks.
    std::vector<size_t> tables{};    ///< The leaves whose gradients the caller can take as lists of rows.

    /// All of the above.
    std::vector<Variable> Variables() const;
};

/// The two forms of ir::Nonzeros.
enum class Sparsity : uint8_t
{
    OneToAColumn,
    Any,
};

/// What a plan must know of the data beforehand.
struct Sizes // NOLINT(bugprone-exception-escape): a move of a small_vector never needs more room
{
    std::unordered_map<Variable, NDShape> shapes; ///< Of the inputs with free dimensions.

    /// The sample count for each set of dynamic axes. Empty if the plan serves any.
    std::vector<std::pair<std::vector<Axis>, size_t>> rows;

    /// The inputs whose values are sparse.
    boost::container::small_vector<std::pair<Variable, Sparsity>, 8> sparse;

    std::vector<size_t> answers; ///< To an executable's questions.
    bool continues = false;      ///< Whether a sequence goes on from the previous minibatch.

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
            State,

            // The ir::Nonzeros of the argument that they follow.
            Places,
            Values,
            Owners,
        };

        Source source;
        Variable variable;
        ir::Type type;
        NDShape shape;
    };

    struct Layout
    {
        LayoutOrigin origin = LayoutOrigin::Arguments;
        std::string name;
        std::vector<Axis> axes{};
        size_t fixedRows = 0;
        size_t source = ir::NoLayout;
        size_t limit = 0;                   ///< The greatest of the lengths.
        DataType element = DataType::Float; ///< Of the counts.
    };

    /// A size of a layout that has become a static dimension.
    struct Question
    {
        size_t layout;
        size_t (SequenceLayout::*measure)() const;

        bool operator==(const Question&) const = default;
    };

    /// The last steps of a PastValue's operand, which are kept from one minibatch to the next.
    struct Carry
    {
        std::vector<const CNTK::Function*> path;
        std::string name;
        ir::Type operand;
        size_t offset = 1;
        size_t after = ir::NoLayout;  ///< The layout of the output.
        size_t before = ir::NoLayout; ///< That of the input, if a sequence goes on.
        size_t output = 0;
        size_t slot = 0;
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
        size_t stepLayout = ir::NoLayout; ///< If it is made for each step.
    };

    /// Without `optimize` the plan follows the graph to the letter.
    explicit Executable(Request what, bool optimize = true, const Sizes& sizes = {});

    bool IsRandom() const;

    /// Whether the last question has no answer yet. The plan then does nothing but make the layout that has it.
    bool IsProbe() const { return questions.size() > answers.size(); }

    /// Whether an attribute has changed since.
    bool IsOutdated() const;

    Request request;
    std::unordered_map<Variable, ir::Type> types; ///< Of the request's variables.
    std::vector<Layout> layouts;
    std::map<std::pair<size_t, size_t>, std::string> ties; ///< Layouts that an operator needs to have the same lengths.
    std::vector<Question> questions;
    std::vector<size_t> answers;
    std::vector<Carry> carries;
    std::vector<Input> inputs;
    std::vector<Store> stores;
    std::vector<Call> calls;
    std::vector<std::pair<std::shared_ptr<PrimitiveFunction>, size_t>> revisions;
    compiler::Plan plan;
};
} // namespace lockstep
