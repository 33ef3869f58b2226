// Function's methods that run a graph: Forward, Backward, Evaluate and Gradients.
#include "Base/Worker.h"
#include "Execution/Invocation/InvocationPool.h"
#include "Execution/Vetting/Hooks.h"
#include "Graph/CompositeFunction.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// An invocation that has run its forward steps and waits for Backward. The base class keeps the function alive, and
// with it the pool that the invocation returns to.
class PausedInvocation final : public CNTK::BackPropState
{
public:
    PausedInvocation(const FunctionPtr& function, InvocationPool::Lease invocation)
        : BackPropState(function, invocation->Device()), m_invocation(std::move(invocation))
    {
        const Executable& executable = m_invocation->GetExecutable();
        for (const Executable::Input& input : executable.inputs)
        {
            // Running statistics change with every Forward, and the backward steps do not read them.
            const bool isStatistic = std::ranges::any_of(executable.stores, [&](const Executable::Store& store) {
                return store.target == input.variable && store.moment == Executable::Moment::AfterForward;
            });
            if (input.source == Executable::Input::Source::StoredValue && !isStatistic)
                m_timeStamps.emplace_back(input.variable, input.variable.CurrentValueTimeStamp());
        }
    }

    void Resume(const ValueMap& rootGradients, ValueMap& gradients)
    {
        for (const auto& [variable, timeStamp] : m_timeStamps)
            if (variable.CurrentValueTimeStamp() != timeStamp)
                ThrowLogicError("Backward: {} has changed since Forward: call Forward again", Describe(variable));
        m_invocation->BindRootGradients(rootGradients);
        m_invocation->RunBackward(gradients);
        CurrentWorker().backwardSamples += m_invocation->SampleCount();
        m_invocation->Store(Executable::Moment::AfterPass);
    }

private:
    InvocationPool::Lease m_invocation;
    std::vector<std::pair<Variable, size_t>> m_timeStamps;
};
} // namespace

// Runs one composite function. It keeps a pool of plans for each set of variables that a call has named.
class GraphRunner
{
public:
    explicit GraphRunner(CNTK::Function& graph) : m_graph(graph) {}

    CNTK::BackPropStatePtr Forward(const ValueMap& arguments, ValueMap& outputs, const DeviceDescriptor& device,
                                   const std::unordered_set<Variable>& retained,
                                   const std::unordered_set<Variable>& excluded);

private:
    // The variables that a call names. Each list is sorted.
    struct Call
    {
        std::vector<Variable> outputs;
        std::vector<Variable> retained;
        std::vector<Variable> excluded;
        DeviceDescriptor device;

        bool operator==(const Call&) const = default;
    };

    Request RequestFor(const Call& call) const;
    InvocationPool& PoolFor(Call call);

    CNTK::Function& m_graph;
    std::mutex m_mutex;
    std::vector<std::pair<Call, std::unique_ptr<InvocationPool>>> m_pools;
    PositionCounter m_positions;
    std::shared_ptr<CarriedState> m_state = std::make_shared<CarriedState>();
};

Request GraphRunner::RequestFor(const Call& call) const
{
    std::vector<Variable> wanted = call.outputs;
    wanted.insert(wanted.end(), call.retained.begin(), call.retained.end());
    const std::vector<Variable> graph = Dependencies(m_graph.Outputs());
    RequireInGraph(wanted, graph);
    if (call.retained.empty())
        return {Request::Mode::Inference, {}, call.outputs, {}, {}};

    Request request{Request::Mode::Backpropagation, {}, call.outputs, call.retained, {}};
    const std::vector<Variable> reached = Dependencies(wanted);
    for (const Variable& variable : graph)
        if (!variable.IsOutput() && variable.NeedsGradient() && std::ranges::count(call.excluded, variable) == 0 &&
            (variable.IsParameter() || std::ranges::count(reached, variable) != 0))
            request.leaves.push_back(variable);
    return request;
}

InvocationPool& GraphRunner::PoolFor(Call call)
{
    const std::scoped_lock lock(m_mutex);
    for (const auto& [known, pool] : m_pools)
        if (known == call)
            return *pool;
    auto pool = std::make_unique<InvocationPool>(RequestFor(call), call.device, m_state);
    return *m_pools.emplace_back(std::move(call), std::move(pool)).second;
}

CNTK::BackPropStatePtr GraphRunner::Forward(const ValueMap& arguments, ValueMap& outputs,
                                            const DeviceDescriptor& device,
                                            const std::unordered_set<Variable>& retained,
                                            const std::unordered_set<Variable>& excluded)
{
    if (outputs.empty())
        ThrowInvalidArgument("Forward: no output was asked for: add {{variable, nullptr}} to the outputs");
    const auto sorted = [](const std::unordered_set<Variable>& set) { return Sorted({set.begin(), set.end()}); };
    const Arguments minibatch(arguments);
    if (!retained.empty())
        minibatch.MarkUsedByAllRanks();
    InvocationPool::Lease invocation =
        PoolFor({SortedKeys(outputs), sorted(retained), sorted(excluded), device}).Bind(minibatch);
    m_positions.Bind(*invocation, minibatch.Origin());

    const compiler::Plan& plan = invocation->GetExecutable().plan;
    invocation->GetExecution().Run(0, retained.empty() ? plan.steps.size() : plan.forwardSteps);
    invocation->FetchOutputs(outputs);
    invocation->Store(Executable::Moment::AfterForward);
    if (!retained.empty())
        return std::make_shared<PausedInvocation>(m_graph.shared_from_this(), std::move(invocation));
    invocation->Store(Executable::Moment::AfterPass);
    return nullptr;
}

GraphRunner& CompositeFunction::Runner()
{
    std::call_once(m_hasRunner, [this] { m_runner = std::make_shared<GraphRunner>(*this); });
    return *m_runner;
}
} // namespace lockstep

using namespace lockstep;

namespace CNTK
{
BackPropStatePtr Function::Forward(const ValueMap& arguments, ValueMap& outputs, const DeviceDescriptor& computeDevice,
                                   const std::unordered_set<Variable>& outputsToRetainBackwardStateFor,
                                   const std::unordered_set<Variable>& inputsToExcludeGradientsFor)
{
    if (IsComposite())
        return static_cast<CompositeFunction*>(this)->Runner().Forward(
            arguments, outputs, computeDevice, outputsToRetainBackwardStateFor, inputsToExcludeGradientsFor);
    std::vector<ValuePtr> operands;
    for (const Variable& operand : IsUserFunction(*this) ? m_impl->operands : std::vector<Variable>())
    {
        if (!IsStored(operand) && !arguments.contains(operand))
            ThrowInvalidArgument("no value was given for {}, which the result depends on", Describe(operand));
        operands.push_back(IsStored(operand) ? std::make_shared<Value>(operand.GetValue()) : arguments.at(operand));
    }
    if (vetting::IsOn && IsUserFunction(*this) && !outputsToRetainBackwardStateFor.empty())
    {
        vetting::BeforeForward(*this, operands);
        vetting::AfterBackward(*this, computeDevice);
    }
    return Forward(operands, outputs, computeDevice, outputsToRetainBackwardStateFor);
}

void Function::Backward(const BackPropStatePtr& state, const ValueMap& rootGradientValues,
                        ValueMap& backPropagatedGradientValuesForInputs)
{
    if (IsUserFunction(*this))
        ThrowLogicError("{} has no gradient: override Backward, or make its outputs with needsGradient false",
                        Describe(*this));
    if (!IsComposite())
        RefuseToRunNode(*this);
    auto* paused = dynamic_cast<PausedInvocation*>(state.get());
    if (!paused || paused->Function().get() != this)
        ThrowInvalidArgument(
            "Backward needs the state that this function's Forward returns when it is given outputs to retain");
    paused->Resume(rootGradientValues, backPropagatedGradientValuesForInputs);
    if (vetting::IsOn)
        vetting::AfterGradients(backPropagatedGradientValuesForInputs);
}

// Function::Evaluate is in Training/Evaluator.cpp, because it may need the other ranks.

void Function::Gradients(const ValueMap& arguments, const Variable& gradientRoot, ValueMap& gradients,
                         ValueMap& outputsToEvaluate, const DeviceDescriptor& computeDevice)
{
    ValueMap outputs = outputsToEvaluate;
    outputs.emplace(gradientRoot, nullptr);
    const BackPropStatePtr state = Forward(arguments, outputs, computeDevice, {gradientRoot});
    for (auto& [variable, value] : outputsToEvaluate)
        value = outputs.at(variable);
    const Value& root = *outputs.at(gradientRoot);
    const auto ones = std::make_shared<NDArrayView>(1.0, root.GetDataType(), root.Shape(), computeDevice);
    Backward(state, {{gradientRoot, std::make_shared<Value>(ones, root.Mask())}}, gradients);
}

void Function::Gradients(const ValueMap& arguments, ValueMap& gradients, ValueMap& outputsToEvaluate,
                         const DeviceDescriptor& computeDevice)
{
    Gradients(arguments, Output(), gradients, outputsToEvaluate, computeDevice);
}

void Function::Gradients(const ValueMap& arguments, ValueMap& gradients, const DeviceDescriptor& computeDevice)
{
    ValueMap none;
    Gradients(arguments, gradients, none, computeDevice);
}
} // namespace CNTK
