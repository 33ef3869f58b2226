// The order of samples, and how it is shared among workers.
#include "Readers/SampleOrder.h"
#include "Support.h"

#include <numeric>
#include <set>

using namespace support;
using lockstep::SampleOrder;

namespace
{
// Sample i is the number i.
struct Counting
{
    static constexpr size_t Samples = 23;

    static std::string Text()
    {
        std::string text;
        for (size_t i = 0; i < Samples; ++i)
            text += "|x " + std::to_string(i) + "\n";
        return text;
    }

    MinibatchSourcePtr Open(const TextFormatReaderOptions& options) const
    {
        return CNTKTextFormatReader(file.Path(), {{L"x", 1}}, options);
    }

    static Numbers Next(const MinibatchSourcePtr& source, size_t size)
    {
        return NumbersOf(source->GetNextMinibatch(size, Cpu).begin()->second.data->Data());
    }

    TemporaryFile file{Text()};
};

// A user-defined source of the numbers 0 to 11, which deals the samples of a minibatch to the workers in turn.
class OwnSource : public MinibatchSource
{
public:
    const std::unordered_set<StreamInformation>& StreamInfos() override { return m_streams; }
    Dictionary GetCheckpointState() const override
    {
        Dictionary state;
        state.Add(L"next", m_next);
        return state;
    }
    void RestoreFromCheckpoint(const Dictionary& state) override { m_next = state[L"next"].Value<size_t>(); }

    const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t /*sequences*/, size_t size, size_t workers, size_t rank, const DeviceDescriptor& /*device*/) override
    {
        m_minibatch.clear();
        if (m_next == 12)
            return m_minibatch;
        Numbers own;
        for (const size_t end = std::min<size_t>(12, m_next + size); m_next < end; ++m_next)
            if (m_next % workers == rank)
                own.push_back(static_cast<double>(m_next));
        m_minibatch[*m_streams.begin()] = {own.empty() ? nullptr : BatchOf(InputVariable({1}, DataType::Double), own),
                                           own.size(), m_next == 12};
        return m_minibatch;
    }

private:
    std::unordered_set<StreamInformation> m_streams{{L"x", 0, StorageFormat::Dense, DataType::Double, {1}}};
    std::unordered_map<StreamInformation, MinibatchData> m_minibatch;
    size_t m_next = 0;
};
} // namespace

BOOST_FIXTURE_TEST_SUITE(SourceTests, Counting)

BOOST_AUTO_TEST_CASE(EachSweepIsANewShuffleOfEverySample)
{
    Numbers inOrder(Samples);
    std::iota(inOrder.begin(), inOrder.end(), 0);
    const MinibatchSourcePtr source = Open({});
    const Numbers first = Next(source, Samples);
    const Numbers second = Next(source, Samples);
    BOOST_TEST(std::ranges::is_permutation(first, inOrder));
    BOOST_TEST(std::ranges::is_permutation(second, inOrder));
    BOOST_TEST((first != inOrder && second != first));
    BOOST_TEST((Next(Open({}), Samples) == first));
    BOOST_TEST((Next(Open({.randomizationSeed = 1}), Samples) != first));
    BOOST_TEST((Next(Open({.randomize = false}), Samples) == inOrder));
}

BOOST_AUTO_TEST_CASE(SharesJoinIntoTheMinibatchOfOneWorker)
{
    for (const size_t workers : {2, 3, 7})
    {
        const MinibatchSourcePtr whole = Open({.maxSweeps = 3});
        std::vector<MinibatchSourcePtr> sources(workers);
        std::ranges::generate(sources, [&] { return Open({.maxSweeps = 3}); });
        for (size_t position = 0, step = 0; position < 3 * Samples; ++step)
        {
            const size_t size = 1 + step * step % 9;
            const MinibatchData expected = whole->GetNextMinibatch(size, Cpu).begin()->second;
            const Numbers all = NumbersOf(expected.data->Data());
            for (size_t rank = 0; rank < workers; ++rank)
            {
                Numbers own;
                for (size_t i = 0; i < all.size(); ++i)
                    if ((position + i) % workers == rank)
                        own.push_back(all[i]);
                const auto& minibatch = sources[rank]->GetNextMinibatch(0, size, workers, rank, Cpu);
                BOOST_REQUIRE(minibatch.size() == 1U);
                const MinibatchData& share = minibatch.begin()->second;
                BOOST_TEST(((share.data ? NumbersOf(share.data->Data()) : Numbers()) == own));
                BOOST_TEST(share.numberOfSamples == own.size());
                BOOST_TEST(share.sweepEnd == expected.sweepEnd);
            }
            position += all.size();
        }
        for (size_t rank = 0; rank < workers; ++rank)
            BOOST_TEST(sources[rank]->GetNextMinibatch(0, 4, workers, rank, Cpu).empty());
    }
}

BOOST_AUTO_TEST_CASE(ASizeInSequencesLimitsTheMinibatchToo)
{
    const TemporaryFile ragged("0 |x 1\n0 |x 2\n1 |x 3\n2 |x 4\n2 |x 5\n2 |x 6\n3 |x 7\n");
    const auto first = [&](size_t sequences, size_t samples, size_t truncationLength) {
        const auto source = CNTKTextFormatReader(ragged.Path(), {{L"x", 1}},
                                                 {.randomize = false, .truncationLength = truncationLength});
        return source->GetNextMinibatch(sequences, samples, Cpu).begin()->second.numberOfSamples;
    };
    BOOST_TEST(first(3, 0, 0) == 6U);
    BOOST_TEST(first(3, 4, 0) == 3U);
    BOOST_TEST(first(1, 100, 0) == 2U);
    BOOST_TEST(first(2, 0, 1) == 2U);
    BOOST_TEST(Throws("at least 1", [&] { first(0, 0, 0); }));
}

BOOST_AUTO_TEST_CASE(AProgramsOwnSourceFeedsASessionThatResumes)
{
    const auto train = [&](const std::wstring& checkpoint, size_t samples) {
        const Variable x = InputVariable({1}, DataType::Double);
        const Parameter weight({1}, 0.0, Cpu);
        const LearnerPtr learner = SGDLearner({weight}, TrainingParameterPerSampleSchedule(1.0));
        const FunctionPtr loss = ElementTimes(weight, x);
        const auto trainer =
            CreateTrainer(loss, loss, {CreateDataParallelDistributedLearner(MPICommunicator(), learner, 0)});
        const MinibatchSourcePtr source = std::make_shared<OwnSource>();
        CreateTrainingSession(trainer, source, 2, {{x, source->StreamInfo(x)}}, samples, 0, DataUnit::Sample,
                              {checkpoint, 2})
            ->Train(Cpu);
        return NumbersOf(weight.Value()).front();
    };
    BOOST_TEST(train(file.Path() + L".checkpoint", 4) == -6);
    BOOST_TEST(train(file.Path() + L".checkpoint", SIZE_MAX) == -66);

    const MinibatchSourcePtr source = std::make_shared<OwnSource>();
    std::unordered_map<StreamInformation, std::pair<NDArrayViewPtr, NDArrayViewPtr>> results{
        {source->StreamInfo(L"x"), {}}};
    ComputeInputPerDimMeansAndInvStdDevs(source, results);
    BOOST_TEST(results.begin()->second.first->DataBuffer<double>()[0] == 5.5);
}

BOOST_AUTO_TEST_CASE(AValueOutlivesLaterMinibatchesAndItsSource)
{
    MinibatchSourcePtr source = Open({.randomize = false});
    const ValuePtr held = source->GetNextMinibatch(2, Cpu).begin()->second.data;
    for (int step = 0; step < 20; ++step)
        Next(source, 2);
    source.reset();
    BOOST_TEST((NumbersOf(held->Data()) == Numbers{0, 1}));
}

BOOST_AUTO_TEST_CASE(BadRequestsLoseNoSamples)
{
    const MinibatchSourcePtr source = Open({.randomize = false});
    BOOST_TEST(Throws("no stream for 'y': its streams are x([1])", [&] { source->StreamInfo(L"y"); }));
    BOOST_TEST(Throws("no rank 2 among 2 workers", [&] { source->GetNextMinibatch(0, 4, 2, 2, Cpu); }));
    BOOST_TEST(Throws("at most", [&] { source->GetNextMinibatch(SIZE_MAX, Cpu); }));
    BOOST_TEST((Next(source, 2) == Numbers{0, 1}));
    const Variable wide = InputVariable({2}, DataType::Float);
    BOOST_TEST(Throws("its stream has 1 values a sample, not 2",
                      [&] { Evaluate(-wide, {{wide, source->GetNextMinibatch(2, Cpu).begin()->second.data}}); }));
}

BOOST_AUTO_TEST_CASE(ASourceWithoutPositionsSaysSo)
{
    OwnSource source;
    BOOST_TEST(Throws<std::logic_error>("SweepSize", [&] { source.SweepSize(); }));
    BOOST_TEST(Throws<std::logic_error>("Position", [&] { source.Position(); }));
    BOOST_TEST(Throws<std::logic_error>("Seek", [&] { source.Seek(1); }));
    BOOST_TEST(Throws<std::logic_error>("SkipSequences", [&] { source.SkipSequences(1); }));
}

BOOST_AUTO_TEST_CASE(ShufflingStaysWithinAWindowOfChunks)
{
    const std::vector<lockstep::ChunkSummary> chunkSizes(8, {5, 15, 15});
    for (const lockstep::Shuffling shuffling :
         {lockstep::Shuffling{.windowChunks = 2}, lockstep::Shuffling{.windowSamples = 16}})
    {
        SampleOrder order(chunkSizes, shuffling);
        std::vector<lockstep::SequenceIndex> sweep;
        for (size_t position = 40; position < 80; ++position)
            sweep.push_back(order.At(position));
        BOOST_TEST(std::set(sweep.begin(), sweep.end()).size() == 40U);

        std::vector<uint32_t> chunkOrder;
        for (size_t window = 0; window < 4; ++window)
        {
            std::set<uint32_t> chunks;
            for (size_t i = 0; i < 10; ++i)
                chunks.insert(sweep[10 * window + i].chunk);
            BOOST_TEST(chunks.size() == 2U);
            chunkOrder.insert(chunkOrder.end(), chunks.begin(), chunks.end());
        }
        BOOST_TEST(!std::ranges::is_sorted(chunkOrder));
        BOOST_TEST((SampleOrder(chunkSizes, shuffling).At(67) == sweep[27]));
    }
}

BOOST_AUTO_TEST_SUITE_END()
