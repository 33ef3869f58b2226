#include "Distributed/DataCheck.h"

#include "Base/Errors.h"
#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/ObjectCollectives.h"
#include "Lockstep/Workers.h"

#include <algorithm>

namespace lockstep
{
void DataCheck::Note(const Arguments& arguments, const ProcessGroup& group, bool isDividedByCaller)
{
    arguments.ForEachOrigin([&](const SampleOrigin* origin) {
        if (!origin || !origin->source)
        {
            m_hasOtherValues = true;
            return;
        }
        const SourceIdentity& source = *origin->source;
        const bool isDivided = isDividedByCaller || origin->workers == group.Size();
        if (isDivided || !m_source)
            m_source = origin->source;
        if (!arguments.IsEmpty())
            m_samples += Mix(Mix(source.data, source.order), origin->shareDigest);

        // A rank may skip its empty share. If the update has other minibatches too, that rank would seem to have other
        // readers than the rest.
        if (origin->hasEmptyShares && m_accumulates)
            return;

        // With OR, the digests depend neither on the order of the entries nor on how many of them a reader made.
        m_dividedData |= isDivided ? Mix(source.data, 0) : 0;
        m_dividedOrder |= isDivided ? Mix(source.order, 0) : 0;
    });
}

DataCheck::Votes DataCheck::Cast(size_t step) const
{
    return {m_dividedData == 0 ? Vote() : Vote::For(Mix(m_dividedData, m_dividedOrder), step),
            SamplesDigest() == 0 ? Vote() : Vote::For(SamplesDigest(), step)};
}

void DataCheck::Judge(const Votes& sums, const ProcessGroup& group) const
{
    const bool haveSameSamples = sums.samples.voters == static_cast<double>(group.Size()) && sums.samples.IsUnanimous();
    if (haveSameSamples || !sums.dividedData.IsUnanimous())
        Compare(group);
}

void DataCheck::Compare(const ProcessGroup& group) const
{
    if (!group.HasPeers())
        return;
    constexpr const char* activity = "the comparison of the ranks' data";
    struct Digests
    {
        uint64_t data;
        uint64_t order;
        uint64_t samples;
    };
    std::vector<Digests> all;
    group.collectives->AllGatherInto(all, {m_dividedData, m_dividedOrder, SamplesDigest()},
                                     group.WaitContextFor(activity));
    const auto pathOn = [&](size_t rank) {
        std::string path = m_source ? m_source->path : "";
        Broadcast(group, path, rank, activity);
        return path;
    };

    const auto first = static_cast<size_t>(std::ranges::find_if(all, &Digests::data) - all.begin());
    for (size_t rank = first + 1; rank < all.size(); ++rank)
    {
        if (all[rank].data == 0 || (all[rank].data == all[first].data && all[rank].order == all[first].order))
            continue;
        const std::string firstPath = pathOn(first);
        const std::string otherPath = pathOn(rank);
        if (all[rank].data != all[first].data)
            ThrowRuntimeError(
                "the ranks hold different data, but each takes only its share of it, so most samples would never be "
                "used: the reader of {} on rank {} differs from that of {} on rank {}. Give all ranks the same files. "
                "If each rank has a file of its own, train in a loop that reads all of it, with {{.distributed = "
                "false}} or a worker count of 1",
                firstPath, first, otherPath, rank);
        ThrowRuntimeError("the readers of {} on ranks {} and {} put their data in a different order, so their shares "
                          "would overlap: give every rank the same randomization seed, window and truncation length",
                          firstPath, first, rank);
    }
    if (all[0].samples != 0 && std::ranges::count(all, all[0].samples, &Digests::samples) == std::ssize(all))
        ThrowRuntimeError(
            "the reader of {} gives all {} ranks the same samples, so the distributed learner would count each of them "
            "{} times. Give each rank its share: call GetNextMinibatch(0, size, WorkerCount(), WorkerRank()), or use a "
            "CNTKTextFormatReader with {{.distributed = true}}",
            pathOn(0), all.size(), all.size());
}

void RequireSameData(const Arguments& share, const ProcessGroup& group, bool isDividedByCaller)
{
    DataCheck data;
    data.Note(share, group, isDividedByCaller);
    data.AllowSameSamples();
    data.Compare(group);
}

const SampleOrigin* DefaultShareIn(const Arguments& arguments)
{
    const SampleOrigin* found = nullptr;
    arguments.ForEachOrigin([&](const SampleOrigin* origin) {
        if (origin && origin->isDefaultShare)
            found = origin;
    });
    return found;
}

void RequireAllRanksTest(const Arguments& arguments)
{
    // A program may skip the test of an empty share, so no rank waits in a minibatch that has one.
    const SampleOrigin* share = DefaultShareIn(arguments);
    if (!share || share->source->isUsedByAllRanks || share->hasEmptyShares)
        return;
    const ProcessGroup job = ProcessGroupOf(CNTK::InitializeDistributed());
    constexpr const char* activity = "a validation on its share of a reader (use .distributed = false)";
    try
    {
        MergeCoordinator::Await(job, activity);
        job.collectives->Barrier(job.WaitContextFor(activity));
    }
    catch (const std::runtime_error& error)
    {
        ThrowRuntimeError(
            "the reader of {} divides its data among {} ranks, but not all of them test on it, so the "
            "validation on rank {} would see only a part. To validate on one rank, create the reader with "
            "{{.distributed = false}}. To validate on all, call TestMinibatch(arguments, device, true) on each. ({})",
            share->source->path, share->workers, job.Rank(), error.what());
    }
    RequireSameData(arguments, job);
    arguments.MarkUsedByAllRanks();
}
} // namespace lockstep
