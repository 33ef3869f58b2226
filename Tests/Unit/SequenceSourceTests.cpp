// Properties of sources over seeded random files of ragged sequences.
#include "Support.h"
#include "Tensor/SampleOrigin.h"
#include "Values/Origins.h"

#include <map>
#include <numeric>

using namespace support;

namespace
{
constexpr size_t Seeds = 12;
constexpr size_t Sweeps = 3;
constexpr size_t WordCount = 6;
constexpr size_t Longest = 7;

// The part of a sequence that a source delivered. Step t of sequence s has the dense value 100 s + t + 1.
struct Served
{
    Numbers dense;
    Numbers sparse;
    bool continues;

    bool operator==(const Served&) const = default;
};

// The sequences of a minibatch, keyed by their positions in the sample order, which also select their random numbers.
struct Batch
{
    std::map<size_t, Served> sequences;
    std::vector<size_t> predecessors;
    bool sweepEnd = false;
    bool hasEnded = false;
    bool isLast = false;
};

// Each sample of the sparse stream has one entry, which equals the dense value of that step.
struct RaggedFile
{
    RaggedFile(size_t seed, bool equalLengths) : random(seed), file(Text(equalLengths)) {}

    size_t Draw(size_t most) { return 1 + random() % most; }

    std::string Text(bool equalLengths)
    {
        std::string text;
        for (size_t sequence = 0, count = Draw(20); sequence < count; ++sequence)
        {
            const size_t dense = Draw(Longest);
            const size_t sparse = equalLengths ? dense : Draw(Longest);
            lengths.emplace_back(dense, sparse);
            for (size_t step = 0; step < std::max(dense, sparse); ++step)
            {
                const std::string value = std::to_string(100 * sequence + step + 1);
                text += step == 0 || Draw(2) == 1 ? std::to_string(1000 - sequence) : "";
                text += step < dense ? " |d " + value : "";
                text += step < sparse ? " |s " + std::to_string(Draw(WordCount) - 1) + ':' + value : "";
                text += '\n';
            }
        }
        return text;
    }

    MinibatchSourcePtr Open(bool denseDefinesSize, size_t truncationLength = 0) const
    {
        MinibatchSourceConfig config(
            {CTFDeserializer(file.Path(), {{L"d", 1, false, L"", denseDefinesSize}, {L"s", WordCount, true}})});
        config.maxSweeps = Sweeps;
        config.truncationLength = truncationLength;
        return CreateCompositeMinibatchSource(config);
    }

    std::mt19937_64 random;
    std::vector<std::pair<size_t, size_t>> lengths;
    TemporaryFile file;
};

// Returns the sum of the elements of each valid step of a sequence, and checks that the padding is zero.
Numbers StepsOf(const Value& value, size_t sequence)
{
    const Numbers all = NumbersOf(value.Data());
    const NDShape& shape = value.Shape();
    Numbers steps;
    for (size_t column = sequence * shape[1]; column < (sequence + 1) * shape[1]; ++column)
    {
        const double sum = std::accumulate(all.data() + column * shape[0], all.data() + (column + 1) * shape[0], 0.0);
        if (value.Mask() && value.Mask()->DataBuffer()[column] == MaskKind::Invalid)
            BOOST_TEST(sum == 0);
        else
            steps.push_back(sum);
    }
    return steps;
}

Batch Read(MinibatchSource& source, size_t size, size_t workers = 1, size_t rank = 0)
{
    const auto& minibatch = source.GetNextMinibatch(0, size, workers, rank, Cpu);
    if (minibatch.empty())
        return {{}, {}, false, true};
    MinibatchData dense = minibatch.at(source.StreamInfo(L"d"));
    const MinibatchData& sparse = minibatch.at(source.StreamInfo(L"s"));
    const lockstep::SampleOrigin& origin = *lockstep::OriginOf(dense);
    Batch batch{{}, origin.predecessors, dense.sweepEnd, false, origin.isLast};
    size_t samples = 0;
    for (size_t i = 0; i < dense.numberOfSequences; ++i)
    {
        const NDMaskPtr mask = dense.data->Mask();
        const Served& sequence = batch.sequences[origin.positions.at(i)] = {
            StepsOf(*dense.data, i), StepsOf(*sparse.data, i),
            mask && mask->DataBuffer()[i * mask->Shape()[0]] == MaskKind::Valid};
        samples += sequence.dense.size();
    }
    BOOST_TEST(dense.numberOfSamples == samples);
    BOOST_TEST((samples == 0 ? !sparse.data : sparse.data->IsSparse()));
    return batch;
}

size_t LengthOf(const Served& sequence)
{
    return std::max(sequence.dense.size(), sequence.sparse.size());
}

// Reads the same minibatch as a single worker and as each of several workers, and checks that the shares add up to the
// whole. Returns the whole minibatch, and the number of samples in each share.
std::pair<Batch, std::vector<size_t>> ReadAndJoin(const std::vector<MinibatchSourcePtr>& sources, size_t size)
{
    const Batch whole = Read(*sources.back(), size);
    std::map<size_t, Served> joined;
    std::vector<size_t> loads(sources.size() - 1);
    for (size_t rank = 0; rank < loads.size(); ++rank)
    {
        const Batch share = Read(*sources[rank], size, loads.size(), rank);
        BOOST_TEST((share.sweepEnd == whole.sweepEnd && share.hasEnded == whole.hasEnded));
        for (const auto& [position, sequence] : share.sequences)
        {
            BOOST_TEST(joined.emplace(position, sequence).second);
            loads[rank] += LengthOf(sequence);
        }
    }
    BOOST_TEST((joined == whole.sequences));
    return {whole, loads};
}

std::vector<MinibatchSourcePtr> OpenSeveral(RaggedFile& file, bool denseDefinesSize, size_t truncationLength)
{
    std::vector<MinibatchSourcePtr> sources(2 + file.Draw(4));
    std::ranges::generate(sources, [&] { return file.Open(denseDefinesSize, truncationLength); });
    return sources;
}

void RequireEveryStepOnceASweep(const RaggedFile& file, const std::map<double, size_t>& counts)
{
    std::map<double, size_t> expected;
    for (size_t sequence = 0; sequence < file.lengths.size(); ++sequence)
        for (size_t step = 0; step < file.lengths[sequence].first; ++step)
            expected[static_cast<double>(100 * sequence + step + 1)] = Sweeps;
    BOOST_TEST((counts == expected));
}
} // namespace

BOOST_AUTO_TEST_SUITE(SequenceSourceTests)

BOOST_AUTO_TEST_CASE(SharesAreBalancedAndJoinIntoTheWholeSequencesThatFit)
{
    for (size_t seed = 0; seed < Seeds; ++seed)
    {
        RaggedFile file(seed, false);
        const bool denseDefinesSize = seed % 2 == 1;
        std::vector<MinibatchSourcePtr> sources = OpenSeveral(file, denseDefinesSize, 0);
        std::map<double, size_t> counts;
        for (size_t nextPosition = 0, roomLeft = 0;;)
        {
            if (file.Draw(3) == 1) // Restoring from a checkpoint must change nothing.
                (sources[0] = file.Open(denseDefinesSize))->RestoreFromCheckpoint(sources[1]->GetCheckpointState());
            const size_t size = file.Draw(30);
            const auto [whole, loads] = ReadAndJoin(sources, size);
            if (whole.hasEnded)
                break;
            BOOST_TEST(std::ranges::max(loads) - std::ranges::min(loads) <= Longest);
            size_t used = 0;
            for (const auto& [position, sequence] : whole.sequences)
            {
                BOOST_TEST(position == std::exchange(nextPosition, position + LengthOf(sequence)));
                const auto lengths = file.lengths.at(static_cast<size_t>(sequence.dense.front() / 100));
                BOOST_TEST((std::pair(sequence.dense.size(), sequence.sparse.size()) == lengths));
                BOOST_TEST(
                    (sequence.sparse.back() == sequence.dense.front() + static_cast<double>(lengths.second - 1)));
                const size_t counted = denseDefinesSize ? sequence.dense.size() : LengthOf(sequence);
                BOOST_TEST((used != 0 || counted > roomLeft), "it would have fitted the minibatch before");
                used += counted;
                for (const double value : sequence.dense)
                    ++counts[value];
            }
            BOOST_TEST((used <= size || whole.sequences.size() == 1));
            roomLeft = size - std::min(size, used);
        }
        RequireEveryStepOnceASweep(file, counts);
    }
}

BOOST_AUTO_TEST_CASE(TruncatedPiecesContinueTheirPredecessorsAtAnyWorkerCount)
{
    size_t continued = 0;
    for (size_t seed = 0; seed < Seeds; ++seed)
    {
        RaggedFile file(seed, true);
        const size_t length = file.Draw(5);
        const size_t size = file.Draw(20);
        std::vector<MinibatchSourcePtr> sources = OpenSeveral(file, false, length);
        std::map<double, size_t> counts;
        std::vector<double> lastValues;
        for (Batch whole; !(whole = ReadAndJoin(sources, size).first).hasEnded;)
        {
            if (const Dictionary state = sources.back()->GetCheckpointState(); file.Draw(3) == 1)
                (sources.back() = file.Open(false, length))->RestoreFromCheckpoint(state);
            if (file.Draw(3) == 1) // Any rank must be able to restore another rank's state.
                (sources[0] = file.Open(false, length))->RestoreFromCheckpoint(sources[1]->GetCheckpointState());
            const std::vector<double> before = std::exchange(lastValues, {});
            for (const auto& [position, piece] : whole.sequences)
            {
                BOOST_TEST((piece.dense.size() <= length && piece.dense == piece.sparse));
                BOOST_TEST(piece.continues == (std::fmod(piece.dense.front(), 100) != 1));
                BOOST_TEST((!piece.continues ||
                            before.at(whole.predecessors.at(lastValues.size())) + 1 == piece.dense.front()));
                continued += piece.continues ? 1 : 0;
                lastValues.push_back(piece.dense.back());
                for (const double value : piece.dense)
                    ++counts[value];
            }
        }
        RequireEveryStepOnceASweep(file, counts);
    }
    BOOST_TEST(continued > 100U);
}

BOOST_AUTO_TEST_CASE(TruncationLosesNoStepToAResumeOrAChangeOfSize)
{
    for (size_t seed = 0; seed < Seeds; ++seed)
    {
        RaggedFile file(seed, true);
        MinibatchSourcePtr source = file.Open(false, 2);
        std::map<double, size_t> counts;
        for (Batch batch; !batch.isLast;)
        {
            batch = Read(*source, file.Draw(12));
            BOOST_REQUIRE(!batch.hasEnded);
            for (const auto& [position, piece] : batch.sequences)
                for (const double value : piece.dense)
                    ++counts[value];
            if (const Dictionary state = source->GetCheckpointState(); file.Draw(3) == 1)
                (source = file.Open(false, 2))->RestoreFromCheckpoint(state);
        }
        RequireEveryStepOnceASweep(file, counts);
    }
}

BOOST_AUTO_TEST_CASE(ASavedStateOfTruncationStillRestores)
{
    const TemporaryFile file("0 |d 1 |s 0:1\n|d 2 |s 0:2\n|d 3 |s 0:3\n1 |d 101 |s 0:101\n");
    const auto open = [](const TemporaryFile& data) {
        return CNTKTextFormatReader(data.Path(), {{L"d", 1}, {L"s", 1, true}},
                                    {.randomize = false, .maxSweeps = 1, .truncationLength = 2});
    };
    const std::u32string path = std::filesystem::path(LOCKSTEP_TESTS "/Unit/Samples/slots-1").u32string();
    Dictionary state = Dictionary::Load({path.begin(), path.end()}); // Saved after one minibatch of 2.
    const MinibatchSourcePtr source = open(file);
    source->RestoreFromCheckpoint(state);
    const Batch batch = Read(*source, 2);
    BOOST_TEST((batch.sequences.at(2).dense == Numbers{3} && batch.sequences.at(3).dense == Numbers{101}));
    BOOST_TEST(batch.sequences.at(2).continues);
    source->RestoreFromCheckpoint(state);
    BOOST_TEST(Read(*source, 2, 3, 0).sequences.at(2).continues); // As at the end of a warm-up.
    state[L"lockstep_slots"].Value<Dictionary>()[L"jobSize"] = size_t{2};
    source->RestoreFromCheckpoint(state);
    BOOST_TEST(!Read(*source, 2).sequences.at(2).continues);

    BOOST_TEST(Throws("a sequence that this file does not have",
                      [&] { open(TemporaryFile("|d 1 |s\n"))->RestoreFromCheckpoint(state); }));
    state[L"lockstep_slots"].Value<Dictionary>()[L"version"] = size_t{3};
    BOOST_TEST(Throws("use a newer one", [&] { source->RestoreFromCheckpoint(state); }));
    BOOST_TEST(Throws("stream 's' has 1 samples in sequence 4, but truncation",
                      [&] { open(TemporaryFile("4 |d 1 |s\n|d 2\n")); }));
}

BOOST_AUTO_TEST_SUITE_END()
