// A use of an operator, or a Combine.
#pragma once

#include "Graph/BuiltInFunction.h"
#include "Graph/Operator.h"

namespace lockstep
{
class PrimitiveFunction final : public BuiltInFunction
{
public:
    /// Combine's outputs are its operands, so it is never the owner of a variable.
    PrimitiveFunction(OpCode code, std::vector<Variable> operands, Dictionary attributes, const std::wstring& name);

    OpCode Code() const { return m_code; }
    const Operator& GetOperator() const { return *FindOperator(m_code); }
    OpUse Use(std::vector<NDShape>& shapes) const
    {
        return {OpName().c_str(), Name(), Operands(), Attributes(), shapes};
    }

    bool IsRandom() const { return Attributes().Contains(SeedAttribute); }
    size_t Seed() const { return Attributes()[SeedAttribute].Value<size_t>(); }

    /// Throws, and changes nothing, if the shape rule refuses the value.
    void ChangeAttribute(const std::wstring& key, const CNTK::DictionaryValue& value);

    /// Grows with each change of an attribute, which outdates the plans that were compiled before.
    size_t Revision() const { return m_revision; }

    FunctionPtr Clone(const std::vector<Variable>& clonedInputs) override;

private:
    void InferOutputs(std::vector<Variable>& outputs) override;

    OpCode m_code;
    std::atomic<size_t> m_revision = 0;
};

/// False for null, and for a block or a program's own function of the same name.
inline bool IsOperator(const FunctionPtr& function, OpCode code)
{
    const auto* primitive = dynamic_cast<const PrimitiveFunction*>(function.get());
    return primitive && primitive->Code() == code;
}

/// The random operators that `roots` depend on, also inside blocks, in an order that follows from the graph alone.
std::vector<std::shared_ptr<PrimitiveFunction>> RandomFunctionsOf(const std::vector<Variable>& roots);
} // namespace lockstep
