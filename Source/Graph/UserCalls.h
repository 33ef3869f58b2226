// Calls a program's own functions from inside a plan.
#pragma once

#include "Graph/Arguments.h"
#include "Graph/Executable.h"
#include "Lockstep/Function.h"
#include "Runtime/Execution.h"

namespace lockstep
{
/// They get copies, which they may keep, and what they give back is checked.
class UserCalls final : public Callee
{
public:
    using LayoutOf = std::function<const SequenceLayout&(const ir::Type&)>;

    UserCalls(const Executable& executable, const DeviceDescriptor& device, LayoutOf layoutOf);

    void Call(const ir::External& external, const KernelCall& call) override;

    /// Lets go of what the functions have returned.
    void Release();

private:
    struct State
    {
        CNTK::BackPropStatePtr backProp;
        ValueMap outputs;
        ValueMap outputGradients;
        ValueMap operandGradients;
    };

    void Forward(const Executable::Call& use, State& state, const KernelCall& call) const;
    void Backward(const Executable::Call& use, State& state) const;
    void Take(const Executable::Call& use, const Variable& variable, const ir::Type& type, const ValuePtr& value,
              const KernelCall& call) const;

    const Executable& m_executable;
    DeviceDescriptor m_device;
    LayoutOf m_layoutOf;
    std::vector<State> m_states;
};
} // namespace lockstep
