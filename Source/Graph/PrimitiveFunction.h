// A node of the public graph. It only describes: Lowering turns it into something that runs.
#pragma once

#include "Graph/Operator.h"

namespace lockstep
{
class PrimitiveFunction final : public CNTK::Function
{
public:
    PrimitiveFunction(const Operator& op, std::vector<Variable> operands, Dictionary attributes,
                      const std::wstring& name);

    /// Combine: its outputs are its operands, so it is never the owner of a variable.
    PrimitiveFunction(std::vector<Variable> operands, const std::wstring& name);

    const std::wstring& OpName() const override { return m_opName; }
    const Operator& GetOperator() const { return *m_operator; }
    OpUse Use() const { return {m_opName.c_str(), m_name, m_inputs, m_attributes}; }

    bool IsRandom() const { return m_attributes.Contains(SeedAttribute); }
    size_t& Seed() { return m_attributes[SeedAttribute].Value<size_t>(); }

private:
    const Operator* m_operator = nullptr;
    std::wstring m_opName;
};

inline PrimitiveFunction& OwnerOf(const Variable& output)
{
    return static_cast<PrimitiveFunction&>(*Access::Owner(output));
}

/// Everything that `roots` depend on, and they themselves. Each comes once, after its operands, from left to right.
std::vector<Variable> Dependencies(const std::vector<Variable>& roots);
} // namespace lockstep
