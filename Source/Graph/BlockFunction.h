// A block: a whole graph, its body, that appears as one function in the graph around it.
#pragma once

#include "Graph/BuiltInFunction.h"
#include "Graph/Operator.h"

namespace lockstep
{
/// A block's operands are the body's parameters and constants, followed by one operand for each placeholder of the
/// body.
class BlockFunction final : public BuiltInFunction
{
public:
    using Arguments = std::vector<std::pair<Variable, Variable>>;

    /// The limit on nested blocks. Real models stay far below it, and it keeps recursion from overflowing the stack.
    static constexpr size_t GreatestDepth = 100;

    /// No other graph may use the placeholders, because the block changes their types to match their operands.
    BlockFunction(const FunctionPtr& body, const Arguments& arguments, CNTK::Dictionary attributes,
                  const std::wstring& opName, const std::wstring& name, const BlockOperator* op = nullptr);

    const FunctionPtr& Body() const { return m_body; }
    bool SwapsOperandsInPython() const override { return m_operator && m_operator->swapsOperandsInPython; }

    /// The block's definition, if its shortcut can be lowered instead of its body. Otherwise null.
    const BlockOperator* Shortcut() const;

    /// Pairs each placeholder of the body with the operand that it stands for.
    Arguments Mapping() const;

    /// The number of functions and operands in the body, including those of nested blocks.
    size_t Size() const { return m_size; }

    FunctionPtr Clone(const std::vector<Variable>& clonedInputs) override;

private:
    void InferOutputs(std::vector<Variable>& outputs) override;
    void OnPlaceholdersReplaced(const VariableMap& replacements, std::unordered_set<Variable>& replaced) override;

    const BlockOperator* m_operator;
    FunctionPtr m_body;
    std::vector<Variable> m_placeholders;
    size_t m_size;
    size_t m_depth = 1;
};

/// A placeholder that stands for `operand` in the body of a block.
Variable PlaceholderFor(const Variable& operand);
} // namespace lockstep
