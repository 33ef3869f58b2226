#include "Training/Updater.h"

#include "Base/Errors.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/ReplicaSync.h"
#include "Distributed/WholeMinibatch.h"
#include "Execution/Vetting/Hooks.h"

#include <fmt/core.h>

namespace lockstep
{
GradientBuckets& Updater::MakeBuckets(std::span<const compiler::Gradient> gradients, std::span<const size_t> tables)
{
    if (!m_context.buckets)
        m_context.buckets = std::make_unique<GradientBuckets>(m_context.learner.Parameters(),
                                                              m_reducer->PlanBuckets(gradients, tables));
    return *m_context.buckets;
}

// A single virtual worker allows only a single rank, on which training is repeatable anyway.
size_t Updater::CheckedVirtualWorkers() const
{
    const size_t count = m_context.VirtualWorkers();
    if (count == 0)
        return 0;
    if (const char* inexactness = m_reducer->Inexactness())
        RefuseVirtualWorkers(inexactness);
    if (m_context.options.perRankStatistics || !m_context.options.synchronizeBatchNormalization ||
        EnvironmentAsksForPerRankStatistics())
        RefuseVirtualWorkers("per-rank statistics");
    if (count < m_context.group.Size())
        ThrowInvalidArgument(
            "there are {} ranks, but only {} virtual workers: start fewer ranks, or ask for at least as "
            "many virtual workers as the job will ever have ranks",
            m_context.group.Size(), count);
    return count == 1 ? 0 : count;
}

std::string Updater::Description() const
{
    return fmt::format("{} after {} samples, with {} virtual workers\n", m_reducer->Description(),
                       m_context.warmUpSamples, m_context.VirtualWorkers()) +
           m_context.optimizer->Description() + DescribeParameters(m_context.learner.Parameters());
}

void Updater::Connect()
{
    m_context.learnerId = m_context.group.collectives->NextLearnerId();
    m_context.replicaCheck.WatchWeights(m_context.learner.Parameters());
    m_context.replicaCheck.WatchOthers(m_context.optimizer->OwnValues(), {});
    if (std::unique_ptr<Reducer> better = m_reducer->Connect())
        m_reducer = std::move(better);
}

void Updater::Synchronize()
{
    if (m_context.learnerId != 0 || !m_context.group.HasPeers())
        return;
    const ProcessGroup group = m_context.group.AtStep(m_reducer->Step());
    const std::vector<Parameter>& parameters = m_context.learner.Parameters();
    MergeCoordinator::Await(group, "the first step");
    RequireSameDescription(group, Description());
    BroadcastParameters(group, parameters);
    if (!m_reducer->IsAsynchronous()) // Block momentum uses the program's gradients where they are.
        MakeBuckets(UnorderedGradients(parameters), {});
    Connect();
}

CNTK::Dictionary Updater::DeferredCheckpoint()
{
    return HasGroup() ? m_reducer->CreateCheckpoint(Values::Shared) : m_context.optimizer->Checkpoint(Values::Shared);
}

void Updater::PlaceRestoredState()
{
    if (!m_context.group.HasPeers() || m_reducer->IsAsynchronous() || !m_context.optimizer->RestoresDeferred())
        return;
    if (std::unique_ptr<Reducer> better = m_reducer->Connect())
        m_reducer = std::move(better);
    m_reducer->PlaceRestoredState();
}

void Updater::NoteData(const Arguments& arguments)
{
    if (vetting::IsOn && m_context.distributed)
        vetting::BeforeStep(*m_context.distributed);
    if (m_context.group.HasPeers() && !m_context.IsWarmingUp())
        m_context.dataCheck.Note(arguments, m_context.group);
    const SampleOrigin* share = DefaultShareIn(arguments);
    if (!share)
        return;
    if (!m_context.distributed && !m_context.optimizer->IsProgramsOwn())
        ThrowInvalidArgument(
            "the reader of {} divides its data among {} ranks, but the learner is not distributed, so each rank would "
            "train a model of its own on a part of the data. Wrap the learner in DataParallelDistributedLearner, or "
            "create the reader with {{.distributed = false}}. If the program combines the ranks' models by itself, ask "
            "for the share with GetNextMinibatch(0, size, WorkerCount(), WorkerRank())",
            share->source->path, share->workers);
    if (m_context.group.HasPeers() && m_context.IsWarmingUp())
        ThrowInvalidArgument(
            "the reader of {} divides its data among {} ranks, but the learner does not add up their gradients during "
            "its warm-up, so most samples would not be used. Until the warm-up ends, read the whole minibatch with "
            "GetNextMinibatch(0, size, 1, 0), or set distributeAfterSamples to 0",
            share->source->path, share->workers);
    arguments.MarkUsedByAllRanks();
}

void Updater::SendBucket(size_t index)
{
    m_context.check.BeginStep(m_reducer->Step(), m_context.group, m_context.IsWarmingUp());
    m_context.check.InspectBucket(*m_context.buckets, index);
    m_reducer->SendNextBucket();
}

void Updater::AbandonBuckets() noexcept
{
    m_context.check.ForgetBuckets();
    m_reducer->AbandonBuckets();
}
} // namespace lockstep
