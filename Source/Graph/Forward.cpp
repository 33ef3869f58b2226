// Function's Forward, Backward and Evaluate.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/Executables.h"
#include "Lockstep/Function.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
// Its base keeps the function, and so the pool that the invocation returns to, alive.
class PausedInvocation final : public BackPropState
{
public:
    PausedInvocation(const FunctionPtr& function, const DeviceDescriptor& device,
                     std::shared_ptr<Invocation> invocation)
        : BackPropState(function, device), m_invocation(std::move(invocation))
    {
        for (const Executable::Input& input : m_invocation->GetExecutable().inputs)
            if (input.source == Executable::Input::Source::StoredValue)
                m_timeStamps.emplace_back(input.variable, input.variable.CurrentValueTimeStamp());
    }

    void Resume(const ValueMap& rootGradients, ValueMap& gradients)
    {
        for (const auto& [variable, timeStamp] : m_timeStamps)
            if (variable.CurrentValueTimeStamp() != timeStamp)
                ThrowLogicError("Backward: {} has changed since Forward: call Forward again", Describe(variable));
        m_invocation->BindRootGradients(rootGradients);
        m_invocation->RunBackward(gradients);
    }

private:
    std::shared_ptr<Invocation> m_invocation;
    std::vector<std::pair<Variable, size_t>> m_timeStamps;
};
} // namespace

BackPropStatePtr Function::Forward(const ValueMap& arguments, ValueMap& outputs, const DeviceDescriptor& computeDevice,
                                   const std::unordered_set<Variable>& outputsToRetainBackwardStateFor,
                                   const std::unordered_set<Variable>& inputsToExcludeGradientsFor)
{
    if (IsPrimitive())
        ThrowLogicError("{} is a single node: run AsComposite of it", Describe(*this));
    if (outputs.empty())
        ThrowInvalidArgument("Forward: no output was asked for: add {{variable, nullptr}} to the outputs");

    const auto sorted = [](const std::unordered_set<Variable>& set) { return Sorted({set.begin(), set.end()}); };
    const std::shared_ptr<Invocation> invocation =
        m_executables->Lease(*this, {SortedKeys(outputs), sorted(outputsToRetainBackwardStateFor),
                                     sorted(inputsToExcludeGradientsFor), computeDevice});
    const lockstep::Arguments minibatch(arguments);
    invocation->Bind(minibatch);
    if (invocation->GetExecutable().IsRandom())
        m_executables->BindPositions(*invocation, minibatch.Origin());

    const bool pauses = !outputsToRetainBackwardStateFor.empty();
    const compiler::Plan& plan = invocation->GetExecutable().plan;
    invocation->GetExecution().Run(0, pauses ? plan.forwardSteps : plan.steps.size());
    invocation->FetchOutputs(outputs);
    return pauses ? std::make_shared<PausedInvocation>(shared_from_this(), computeDevice, invocation) : nullptr;
}

void Function::Backward(const BackPropStatePtr& state, const ValueMap& rootGradientValues,
                        ValueMap& backPropagatedGradientValuesForInputs)
{
    auto* paused = dynamic_cast<PausedInvocation*>(state.get());
    if (!paused || paused->Function().get() != this)
        ThrowInvalidArgument(
            "Backward needs the state that this function's Forward returns when it is given outputs to retain");
    paused->Resume(rootGradientValues, backPropagatedGradientValuesForInputs);
}

void Function::Evaluate(const ValueMap& arguments, ValueMap& outputs, const DeviceDescriptor& computeDevice)
{
    Forward(arguments, outputs, computeDevice);
}
} // namespace CNTK
