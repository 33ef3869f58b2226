// Calls user functions, which are subclasses of Function, from inside a running plan.
#pragma once

#include "Execution/Invocation/Arguments.h"
#include "Execution/Invocation/BoundLayouts.h"
#include "Lockstep/Function.h"

namespace lockstep
{
/// A user function receives copies of the data, which it may keep. The shapes and types of its results are checked.
class UserCalls
{
public:
    UserCalls(const Executable& executable, const Backend& backend, const BoundLayouts& layouts);

    /// With a `time`, the function sees that step of each sequence, as a sequence of one step.
    void Call(const ir::External& external, const KernelCall& call, std::optional<size_t> time);

    /// Releases the values and states that the functions have returned.
    void Release();

private:
    struct State
    {
        CNTK::BackPropStatePtr backProp;
        ValueMap outputs;
        ValueMap outputGradients;
        ValueMap operandGradients;
    };

    const SequenceLayout& LayoutOf(const ir::Type& type) const;
    void Forward(const Executable::Call& use, State& state, const KernelCall& call) const;
    void Backward(const Executable::Call& use, State& state) const;
    void CopyResult(const Executable::Call& use, const Variable& variable, const ir::Type& type, const ValuePtr& value,
                    const KernelCall& call) const;

    const Executable& m_executable;
    const Backend& m_backend;
    DeviceDescriptor m_device;
    const BoundLayouts& m_layouts;
    std::optional<size_t> m_time;
    SequenceLayout m_step;
    std::map<std::pair<size_t, size_t>, State> m_states; // By call and time.
};
} // namespace lockstep
