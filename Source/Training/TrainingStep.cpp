#include "Training/TrainingStep.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/Executables.h"
#include "Training/DataParallelLearner.h"
#include "Training/PendingUpdate.h"

#include <algorithm>

namespace lockstep
{
TrainingStep::TrainingStep(std::vector<Variable> sums, std::vector<Variable> graph,
                           std::vector<CNTK::LearnerPtr> learners)
    : m_request{Request::Mode::Training, std::move(sums), {}, {}, {}}, m_graph(std::move(graph)),
      m_learners(std::move(learners)), m_device(DeviceOf(m_learners.front()->Parameters())),
      m_replica(std::make_shared<Replica>(m_graph, m_learners))
{
    for (const CNTK::LearnerPtr& learner : m_learners)
        m_request.leaves.insert(m_request.leaves.end(), learner->Parameters().begin(), learner->Parameters().end());

    // The plan needs no data, so even a rank that never gets any cuts the same buckets.
    std::span<const compiler::Gradient> gradients = InvocationFor({}).GetExecutable().plan.gradients;
    for (const CNTK::LearnerPtr& learner : m_learners)
    {
        const std::vector<Parameter>& parameters = learner->Parameters();
        std::shared_ptr<PendingUpdate>& pending = Access::Pending(*learner);
        if (!pending)
            pending = std::make_shared<PendingUpdate>(
                GradientBuckets(parameters, CutIntoBuckets(gradients.first(parameters.size()))));
        pending->Attach(m_replica);
        gradients = gradients.subspan(parameters.size());
    }
}

Invocation& TrainingStep::InvocationFor(const ValueMap& outputs)
{
    for (Invocation& invocation : m_invocations)
    {
        const std::vector<Variable>& fetched = invocation.GetExecutable().request.outputs;
        if (fetched.size() == outputs.size() &&
            std::ranges::all_of(fetched, [&](const Variable& output) { return outputs.contains(output); }))
            return invocation;
    }
    Request request = m_request;
    request.outputs = SortedKeys(outputs);
    RequireInGraph(request.outputs, m_graph);
    return m_invocations.emplace_back(std::make_shared<const Executable>(std::move(request)), BackendFor(m_device));
}

void TrainingStep::ComputeGradients(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device,
                                    bool updateFollows)
{
    if (device != m_device)
        ThrowInvalidArgument("the parameters are on {}, so they cannot be trained on {}: pass their device",
                             Describe(m_device), Describe(device));
    m_replica->Synchronize();
    if (m_replica->TakeSeedChange())
        m_invocations.clear();

    // Whatever can be wrong with the call is found before anything is sent or accumulated.
    Invocation* invocation = arguments.IsEmpty() ? nullptr : &InvocationFor(outputs);
    if (invocation)
    {
        invocation->Bind(arguments);
        invocation->CheckOutputStorage(outputs);
    }
    if (SamplePositions* positions = m_replica->Positions())
    {
        const SampleOrigin* origin = arguments.Origin();
        const auto [minibatchStart, offset] = positions->Place(origin, invocation ? invocation->SampleCount() : 0);
        if (invocation)
            invocation->BindPositions(minibatchStart, offset,
                                      origin ? std::span(origin->positions) : std::span<const size_t>());
    }

    Totals totals;
    if (invocation)
    {
        // Only the first learner, so that the collectives come in the same order as on a rank without samples.
        auto* first = dynamic_cast<DataParallelLearner*>(m_learners.front().get());
        const bool sendsEarly =
            updateFollows && first && first->CanSendEarly() && Access::Pending(*first)->SampleCount() == 0;
        Run(*invocation, sendsEarly ? first : nullptr);
        totals.samples = invocation->Rows(m_request.sums.front());
        invocation->FetchOutputs(outputs);
        invocation->Release();
    }
    totals.sweepEnd = arguments.IsSweepEnd();
    totals.dataEnd = arguments.IsEmpty() && !arguments.Origin();
    for (const CNTK::LearnerPtr& learner : m_learners)
        Access::Pending(*learner)->Commit(*m_replica, totals);
}

void TrainingStep::Run(Invocation& invocation, DataParallelLearner* sendEarly)
{
    Execution& execution = invocation.GetExecution();
    const compiler::Plan& plan = invocation.GetExecutable().plan;
    size_t gradient = 0;
    for (const CNTK::LearnerPtr& learner : m_learners)
    {
        const GradientBuckets& destination = Access::Pending(*learner)->Destination();
        for (size_t i = 0; i < destination.Parameters().size(); ++i)
            execution.BindGradient(gradient++, destination.GradientMemory(i));
    }

    size_t stepsDone = 0;
    if (sendEarly)
    {
        PendingUpdate& pending = *Access::Pending(*sendEarly);
        pending.Prepare();
        for (const compiler::Bucket& bucket : pending.Sums().Buckets())
        {
            size_t ready = stepsDone;
            for (const compiler::Bucket::Member& member : bucket.members)
                ready = std::max(ready, plan.gradients[member.gradient].readyAfter);
            execution.Run(std::exchange(stepsDone, ready), ready);
            sendEarly->SendNextBucket(pending.Sums());
        }
    }
    execution.Run(stepsDone, plan.steps.size());

    for (const CNTK::LearnerPtr& learner : m_learners)
    {
        std::byte* criteria = Access::Pending(*learner)->Destination().Criteria().Data();
        for (size_t i = 0; i < m_request.sums.size(); ++i)
            CopyBytes({criteria + i * sizeof(double), m_device}, invocation.Sum(i), sizeof(double));
    }
}

bool TrainingStep::Train(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device)
{
    ComputeGradients(arguments, outputs, device, true);
    bool anyUpdated = false;
    for (const CNTK::LearnerPtr& learner : m_learners)
        anyUpdated = Access::Pending(*learner)->Apply(*learner) || anyUpdated;
    return anyUpdated;
}
} // namespace lockstep
