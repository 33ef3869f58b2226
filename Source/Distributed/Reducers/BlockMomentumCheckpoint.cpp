// Block momentum's checkpoints. CNTK's layout has room only for rank 0's local learner, so the others go in an extra
// entry.
#include "Distributed/DeferredCollectives.h"
#include "Distributed/ObjectCollectives.h"
#include "Distributed/Reducers/BlockMomentumReducer.h"
#include "Serialization/Entries.h"

namespace lockstep
{
namespace
{
constexpr const char* SavingBlocks = "SaveCheckpoint";
constexpr const wchar_t* BlockBaseKey = L"base";
constexpr const wchar_t* VelocitiesKey = L"blockLevelSmoothedGradient";
constexpr const wchar_t* BaseLearnerKey = L"localLearners";
constexpr const wchar_t* LocalStatesKey = L"smoothed_gradients";

// This entry lists, for each rank, its counts and those entries of its local learner that may differ from rank 0's.
constexpr Extension BlockWorkers{L"lockstep_workers", 1};
} // namespace

void BlockMomentumReducer::CatchUp()
{
    MergeCoordinator::Await(m_group, SavingBlocks);
    Merge();
}

Dictionary BlockMomentumReducer::CreateCheckpoint(Values values)
{
    CatchUp();
    Dictionary checkpoint;
    Dictionary own;
    SucceedTogether(m_group, SavingBlocks, [&] {
        checkpoint.Add(BlockBaseKey, Reducer::CreateCheckpoint(values), L"localTotalNumSamplesSeen",
                       m_context.localLearner.TotalNumberOfSamplesSeen(), VelocitiesKey,
                       m_filter.SavedVelocities(values));
        const auto& local = Entry<Dictionary>(Entry<Dictionary>(checkpoint, BlockBaseKey), BaseLearnerKey);
        const bool statesAgree = m_settings.resetsLocalMomentum && m_context.optimizer->ResetsToZeros();
        Dictionary entries;
        for (const std::wstring& key : local.Keys())
            if (m_group.Rank() != 0 && !(statesAgree && key == LocalStatesKey))
                entries[key] = local[key];
        own.Add(L"learner", entries, L"minibatches", m_own.minibatches, L"sweeps", m_own.sweeps);
    });
    m_filter.ForgetStart();
    const std::vector<Dictionary> workers = values == Values::Shared
                                                ? AllGatherDeferred(m_group, std::move(own), SavingBlocks)
                                                : Gather(m_group, own, SavingBlocks);
    if (!workers.empty())
        BlockWorkers.AddTo(checkpoint).Add(L"by_rank", ValueList(workers.begin(), workers.end()));
    return checkpoint;
}

void BlockMomentumReducer::RestoreFromCheckpoint(const Dictionary& checkpoint)
{
    if (!checkpoint.Contains(VelocitiesKey))
        ThrowRuntimeError("the learner uses block momentum, but the checkpoint is that of another kind of learner");
    BlockFilter filter = m_filter.WithVelocities(Entry<ValueList>(checkpoint, VelocitiesKey));
    Dictionary base = Entry<Dictionary>(checkpoint, BlockBaseKey);

    // If the rank count has changed, every rank starts from rank 0's local learner.
    std::optional<Counts> counts;
    if (const Dictionary* workers = BlockWorkers.FindIn(checkpoint))
    {
        const auto& byRank = Entry<ValueList>(*workers, L"by_rank");
        if (byRank.size() == m_group.Size())
        {
            const auto& own = byRank[m_group.Rank()].Value<Dictionary>();
            counts = {.minibatches = Entry<size_t>(own, L"minibatches"), .sweeps = Entry<size_t>(own, L"sweeps")};
            const auto& entries = Entry<Dictionary>(own, L"learner");
            for (const std::wstring& key : entries.Keys())
                base[BaseLearnerKey].Value<Dictionary>()[key] = entries[key];
        }
    }

    Reducer::RestoreFromCheckpoint(base);
    m_filter = std::move(filter);
    m_own = counts.value_or(Counts{.minibatches = m_context.minibatches, .sweeps = m_context.sweeps});
    m_own.agreed = m_reportedSamples = m_context.samples;
    m_context.hasSharedNoiseSeed = true;
}

std::function<void()> BlockMomentumReducer::PrepareUndo()
{
    return [this, base = Reducer::CreateCheckpoint(Values::Shared), filter = m_filter, own = m_own,
            reported = m_reportedSamples, hasSharedSeed = m_context.hasSharedNoiseSeed] {
        Reducer::RestoreFromCheckpoint(base);
        m_filter = filter;
        m_own = own;
        m_reportedSamples = reported;
        m_context.hasSharedNoiseSeed = hasSharedSeed;
    };
}
} // namespace lockstep
