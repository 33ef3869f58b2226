// The state of one export. Translator.cpp orders and translates the nodes, Recurrences.cpp has the loops, and
// Export.cpp the model's inputs and outputs.
#pragma once

#include "Base/Text.h"
#include "Onnx/Export/Operators.h"

namespace lockstep::onnx_export
{
class Translator
{
public:
    /// `inputs` has a value for each argument of the graph that computes `outputs`.
    Translator(Builder& builder, const std::vector<Variable>& outputs,
               const std::vector<std::pair<Variable, Value>>& inputs);

    /// Returns the outputs.
    Values Run();

private:
    using Source = FlatGraph::Value;

    /// How one node of the flat graph is exported.
    struct Task
    {
        bool isNeeded = false;
        Pattern pattern{}; ///< For a node that is translated alone, it has only the operands.
        std::vector<size_t> users{};
        const Component* component = nullptr; ///< That of the flat graph.
        Values outputs{};
    };

    /// A delay whose operand is computed later in the same loop.
    struct Feedback
    {
        size_t delay;
        Value history; ///< The last steps of the operand, oldest first. With an offset of 1, it has no axis for them.
    };

    // Translator.cpp
    std::vector<Component> Plan();
    void PlanNode(size_t node);
    Term TermOf(size_t node);
    bool IsAvailable(const Source& source) const;
    Value ValueOf(const Source& source);
    Values OperandsOf(const Pattern& pattern);
    Values Translate(size_t node, Values operands);
    Values TranslateOperator(const PrimitiveFunction& function, Values operands);
    void About(size_t node, const std::function<void()>& action);

    // Recurrences.cpp
    std::optional<Source> EnteringSequence(const std::vector<size_t>& loop, const Variable& like) const;
    void TranslateLoop(const std::vector<size_t>& loop);
    bool TranslateCell(const std::vector<size_t>& loop, const std::vector<size_t>& results);
    Feedback OpenDelay(size_t delay, const LayoutPtr& layout, Scan& scan);
    Value ZeroState(size_t delay, Element element);

    Builder& m_builder;
    std::vector<Variable> m_outputs;
    std::vector<Variable> m_arguments;
    FlatGraph m_flat;
    std::vector<Task> m_tasks;
    std::unordered_map<Variable, Value> m_leaves;
    std::vector<Variable> m_numbers; // The constants that patterns have read, which only a plan needs to watch.
};

/// The name of a variable or function, or its uid if it has none.
std::string NameOrUid(const auto& named)
{
    return ToUtf8(named.Name().empty() ? named.Uid() : named.Name());
}
} // namespace lockstep::onnx_export
