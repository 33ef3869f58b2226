#include "Execution/Vetting/SourceCheck.h"

#include "Base/Errors.h"

#include <bit>
#include <chrono>
#include <map>
#include <ranges>

namespace lockstep::vetting
{
namespace
{
// A record reaches past the end of the second sweep, since a source may reshuffle there, unless a limit comes first.
constexpr size_t MinibatchesPastSweeps = 4;
constexpr size_t MostMinibatches = 4096;
constexpr size_t MostSequences = size_t{1} << 18;
constexpr std::chrono::seconds LongestReading{5};

struct MinibatchDigest
{
    bool endsSweep = false;
    Numbers sequences; // The digests have 52 bits, so that a tensor of doubles can hold them.

    bool operator==(const MinibatchDigest&) const = default;
};

using MinibatchDigests = std::vector<MinibatchDigest>;

// Returns a digest of each sequence, which depends neither on padding nor on whether the value is sparse.
std::vector<uint64_t> SequenceDigests(const CNTK::Value& value, const NDShape& sample)
{
    const NDShape& shape = value.Shape();
    const size_t size = shape.TotalSize();
    if (size == 0)
        return {};
    const bool isOneSample = shape.Rank() == 0 || (!sample.HasUnboundDimension() && sample.TotalSize() == size);
    std::vector<uint64_t> digests(isOneSample ? 1 : shape[shape.Rank() - 1]);
    const size_t perSequence = size / digests.size();
    const CNTK::NDMaskPtr mask = value.Mask();
    const size_t perStep = mask ? size / mask->Shape().TotalSize() : 0;
    const auto add = [&](size_t index, double element) {
        if (element != 0 && (!mask || mask->DataBuffer()[index / perStep] != CNTK::MaskKind::Invalid))
            digests[index / perSequence] += Mix(Mix(0, index % perSequence), std::bit_cast<uint64_t>(element));
    };
    if (!value.IsSparse())
    {
        const Numbers elements = ElementsOf(*value.Data());
        for (size_t i = 0; i < size; ++i)
            add(i, elements[i]);
        return digests;
    }
    const SparseColumns columns = ColumnsOnHost(*value.Data());
    WithElementType(value.GetDataType(), [&]<typename T>() {
        for (size_t column = 0; column + 1 < columns.starts.size(); ++column)
            for (auto k = static_cast<size_t>(columns.starts[column]); std::cmp_less(k, columns.starts[column + 1]);
                 ++k)
                add(column * shape[0] + static_cast<size_t>(columns.rows[k]),
                    static_cast<double>(static_cast<const T*>(columns.values)[k]));
    });
    return digests;
}

// A sequence's digest covers all streams, so it also shows features that have got another sequence's labels.
MinibatchDigest ReadDigest(CNTK::MinibatchSource& source, size_t size, size_t workers, size_t rank)
{
    MinibatchDigest minibatch;
    std::vector<uint64_t> sums;
    for (const auto& [stream, data] : source.GetNextMinibatch(0, size, workers, rank, DeviceDescriptor::CPUDevice()))
    {
        minibatch.endsSweep = minibatch.endsSweep || data.sweepEnd;
        const std::vector<uint64_t> own =
            data.data ? SequenceDigests(*data.data, stream.m_sampleLayout) : std::vector<uint64_t>();
        sums.resize(std::max(sums.size(), own.size()));
        for (size_t i = 0; i < own.size(); ++i)
            sums[i] += Mix(Mix(0, stream.m_id), own[i]);
    }
    for (const uint64_t sum : sums)
        minibatch.sequences.push_back(static_cast<double>(sum >> 12));
    return minibatch;
}

void StoreDigests(Dictionary& record, const MinibatchDigests& minibatches)
{
    Numbers flat;
    for (const auto& [endsSweep, sequences] : minibatches)
    {
        flat.insert(flat.end(), {endsSweep ? 1.0 : 0.0, static_cast<double>(sequences.size())});
        flat.insert(flat.end(), sequences.begin(), sequences.end());
    }
    record[L"digests"] = *TensorOf(flat, DataType::Double, {flat.size()});
}

MinibatchDigests DigestsIn(const Dictionary& record)
{
    const Numbers flat = ElementsOf(record[L"digests"].Value<NDArrayView>());
    MinibatchDigests minibatches;
    for (auto at = flat.begin(); at != flat.end(); at += 2 + std::ssize(minibatches.back().sequences))
        minibatches.push_back({at[0] != 0, {at + 2, at + 2 + static_cast<ptrdiff_t>(at[1])}});
    return minibatches;
}

size_t CountWithData(const MinibatchDigests& minibatches)
{
    return minibatches.size() - (minibatches.back().sequences.empty() ? 1 : 0);
}

Finding NoDataLeft()
{
    return Found(Verdict::Unchecked, "the source has no data left to read");
}

std::vector<CNTK::MinibatchSourcePtr> NewSources(const std::function<CNTK::MinibatchSourcePtr()>& makeSource,
                                                 size_t minibatchSize)
{
    std::vector<CNTK::MinibatchSourcePtr> sources;
    while (makeSource && sources.size() < 2)
        sources.push_back(makeSource());
    if (sources.empty() || !sources[0] || !sources[1] || sources[0] == sources[1] || minibatchSize == 0)
        ThrowInvalidArgument("vetting a source needs a function that returns a new source each time, and a minibatch "
                             "size of at least 1");
    return sources;
}
} // namespace

Dictionary RecordSource(CNTK::MinibatchSource& source, size_t minibatchSize)
{
    const auto deadline = std::chrono::steady_clock::now() + LongestReading;
    MinibatchDigests minibatches;
    Dictionary states;
    size_t sweeps = 0;
    for (size_t count = 0, end = MostMinibatches, sequences = 0; count < end; ++count)
    {
        // The states are ever further apart, with one more just after the start of each sweep.
        if (count < 2 || std::has_single_bit(count - 1) || minibatches[count - 2].endsSweep)
            states[std::to_wstring(count)] = source.GetCheckpointState();
        const MinibatchDigest& read = minibatches.emplace_back(ReadDigest(source, minibatchSize, 1, 0));
        if (read.endsSweep && ++sweeps == 2)
            end = std::min(end, count + 1 + MinibatchesPastSweeps);
        sequences += read.sequences.size();
        const bool isEnough = sequences > MostSequences || std::chrono::steady_clock::now() > deadline;
        if (read.sequences.empty() || (isEnough && count >= 3))
            break;
    }
    Dictionary record;
    record.Add(L"size", minibatchSize, L"states", states);
    StoreDigests(record, minibatches);
    return record;
}

Dictionary RecordShare(CNTK::MinibatchSource& source, const Dictionary& record, size_t workers, size_t rank)
{
    MinibatchDigests minibatches(DigestsIn(record).size());
    for (MinibatchDigest& minibatch : minibatches)
        minibatch = ReadDigest(source, record[L"size"].Value<size_t>(), workers, rank);
    Dictionary share;
    StoreDigests(share, minibatches);
    return share;
}

Finding CompareShares(const Dictionary& record, const std::vector<Dictionary>& shares)
{
    const MinibatchDigests whole = DigestsIn(record);
    std::vector<MinibatchDigests> ranks(shares.size());
    std::ranges::transform(shares, ranks.begin(), DigestsIn);
    for (size_t index = 0; index < whole.size(); ++index)
    {
        // The data may hold equal sequences, so each digest is counted: in the whole, and in the shares.
        std::map<double, std::pair<size_t, size_t>> counts;
        for (const double sequence : whole[index].sequences)
            ++counts[sequence].first;
        for (const MinibatchDigests& rank : ranks)
            for (const double sequence : rank[index].sequences)
                ++counts[sequence].second;
        size_t missing = 0;
        size_t repeated = 0;
        size_t foreign = 0;
        for (const auto& [inWhole, inShares] : counts | std::views::values)
            (inShares < inWhole ? missing
             : inWhole == 0     ? foreign
                                : repeated) += std::max(inWhole, inShares) - std::min(inWhole, inShares);
        if (missing + repeated + foreign != 0)
            return Found(Verdict::Failed,
                         "the shares of {} workers do not add up to a minibatch of {} sequences: they leave out {}, "
                         "repeat {} and add {} others. GetNextMinibatch must give each sequence to one workerRank, in "
                         "data that every worker orders alike, and then move on by the whole minibatch",
                         ranks.size(), whole[index].sequences.size(), missing, repeated, foreign);
    }
    if (CountWithData(whole) == 0)
        return NoDataLeft();
    return Found(Verdict::Passed,
                 "the shares of {} workers are disjoint, and add up to each of {} minibatches of size {}", ranks.size(),
                 CountWithData(whole), record[L"size"].Value<size_t>());
}

// The new source first gets a late state, because only a new source shows what a state leaves out.
Finding ResumeSource(CNTK::MinibatchSource& source, const Dictionary& record)
{
    const MinibatchDigests whole = DigestsIn(record);
    if (CountWithData(whole) == 0)
        return NoDataLeft();
    const auto& states = record[L"states"].Value<Dictionary>();
    size_t restores = 0;
    for (size_t start = whole.size() / 2 + 1; start-- != 0;)
    {
        if (!states.Contains(std::to_wstring(start)))
            continue;
        const auto& state = states[std::to_wstring(start)].Value<Dictionary>();
        source.RestoreFromCheckpoint(state);
        const size_t end = restores++ == 0 ? whole.size() : std::min(whole.size(), start + 3);
        for (size_t index = start; index < end; ++index)
            if (ReadDigest(source, record[L"size"].Value<size_t>(), 1, 0) != whole[index])
                return Found(Verdict::Failed, "minibatch {} after a restore is not that of an unbroken run. {}",
                             index - start + 1,
                             state.Size() == 0
                                 ? "The state is empty: override GetCheckpointState and "
                                   "RestoreFromCheckpoint, and save the position"
                                 : "GetCheckpointState must save, and RestoreFromCheckpoint must restore, "
                                   "the position and all that decides the order, such as sweeps and seeds");
    }
    return Found(Verdict::Passed, "a new source continues exactly from each of {} saved states, within {} minibatches",
                 restores, CountWithData(whole));
}
} // namespace lockstep::vetting

CNTK::Finding CNTK::VetSourceShares(const std::function<MinibatchSourcePtr()>& makeSource, size_t minibatchSize,
                                    size_t workers)
{
    using namespace lockstep::vetting;
    if (workers == 0)
        lockstep::ThrowInvalidArgument("VetSourceShares needs at least one worker");
    const std::vector<MinibatchSourcePtr> sources = NewSources(makeSource, minibatchSize);
    return Guarded([&] {
        const Dictionary record = RecordSource(*sources[0], minibatchSize);
        std::vector<Dictionary> shares(workers);
        for (size_t rank = 0; rank < workers; ++rank)
            shares[rank] = RecordShare(*(rank == 0 ? sources[1] : makeSource()), record, workers, rank);
        return CompareShares(record, shares);
    });
}

CNTK::Finding CNTK::VetSourceRestore(const std::function<MinibatchSourcePtr()>& makeSource, size_t minibatchSize)
{
    using namespace lockstep::vetting;
    const std::vector<MinibatchSourcePtr> sources = NewSources(makeSource, minibatchSize);
    return Guarded([&] { return ResumeSource(*sources[1], Reloaded(RecordSource(*sources[0], minibatchSize))); });
}
