// The base class of operators, blocks and composites. They only describe a computation, which the Execution layer
// compiles and runs.
#pragma once

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/FunctionImpl.h"
#include "Graph/Traversal.h"

namespace lockstep
{
[[noreturn]] inline void RefuseToRunNode(const CNTK::Function& node)
{
    ThrowLogicError("{} is a single node: run AsComposite of it", Describe(node));
}

class BuiltInFunction : public CNTK::Function
{
public:
    const std::wstring& OpName() const final { return m_opName; }
    virtual bool SwapsOperandsInPython() const { return false; }

protected:
    BuiltInFunction(std::vector<Variable> operands, CNTK::Dictionary attributes, FunctionPtr root, std::wstring name,
                    std::wstring opName, const std::wstring& uidPrefix)
        : Function(std::move(operands), std::move(attributes), std::move(root), std::move(name), uidPrefix),
          m_opName(std::move(opName))
    {
    }

    FunctionImpl& Impl() const { return *m_impl; }
    const std::vector<Variable>& Operands() const { return m_impl->operands; }

private:
    CNTK::BackPropStatePtr Forward(const std::vector<CNTK::ValuePtr>& /*operands*/,
                                   std::unordered_map<Variable, CNTK::ValuePtr>& /*outputs*/,
                                   const DeviceDescriptor& /*device*/,
                                   const std::unordered_set<Variable>& /*retained*/) final
    {
        RefuseToRunNode(*this);
    }

    std::wstring m_opName;
};

/// Whether `function` is a subclass of Function that the user wrote.
inline bool IsUserFunction(const CNTK::Function& function)
{
    return dynamic_cast<const BuiltInFunction*>(&function) == nullptr;
}

/// Infers the outputs of every function that `root` depends on again, after leaves have changed.
void InferAgain(const FunctionPtr& root);

/// Copies a composite. Each key of `copies` is replaced by its value, and all other leaves are shared with the
/// original. Every copied output is added to `copies`. With `flatten`, blocks are replaced by their bodies.
FunctionPtr CopyGraph(const CNTK::Function& composite, VariableMap& copies, bool flatten = false);
} // namespace lockstep
