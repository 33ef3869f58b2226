// A graph wrapped as one primitive.
#pragma once

#include "Graph/BuiltInFunction.h"
#include "Graph/Operator.h"

namespace lockstep
{
/// Its operands are the parameters and constants of its body, and then one for each of the body's placeholders.
class BlockFunction final : public BuiltInFunction
{
public:
    using Arguments = std::vector<std::pair<Variable, Variable>>;

    /// Deep enough for any model, and shallow enough to recurse over.
    static constexpr size_t GreatestDepth = 100;

    /// The placeholders must be the block's alone: it keeps them like their operands.
    BlockFunction(const FunctionPtr& body, const Arguments& arguments, CNTK::Dictionary attributes,
                  const std::wstring& opName, const std::wstring& name, const BlockOperator* op = nullptr);

    const FunctionPtr& Body() const { return m_body; }
    bool SwapsOperandsInPython() const override { return m_operator && m_operator->swapsOperandsInPython; }

    /// The block's definition, if its shortcut can be lowered instead of its body. Otherwise null.
    const BlockOperator* Shortcut() const;

    /// Each placeholder with its operand.
    Arguments Mapping() const;

    /// The number of functions and operands inside, at any depth.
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
