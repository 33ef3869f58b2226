// Checks that an embedding of sparse words trains on several ranks as a dense one does in one process, and that only
// the rows in use are sent.
#include "EveryLearner.h"

#include <optional>

using namespace support;

namespace
{
using Parameters = std::vector<Parameter>;
constexpr size_t Vocabulary = 4200;
constexpr size_t Width = 2;

struct Embedder
{
    Embedder(const MakeLearner& make, const std::optional<DataParallelOptions>& options)
        : words(InputVariable({Vocabulary}, DataType::Double)),
          parameters{Weights({Width, Vocabulary}), Weights({Width})}
    {
        Internal::ResetRandomSeed(0);
        learner = options ? DataParallelDistributedLearner(make(parameters), *options) : make(parameters);
        const FunctionPtr loss = SquaredError(Tanh(Times(parameters[0], words)), parameters[1]);
        trainer = CreateTrainer(loss, loss, {learner});
    }

    static Parameter Weights(const NDShape& shape)
    {
        return Parameter(ViewOf(DataType::Double, shape, RandomNumbers(shape.TotalSize(), 1))
                             ->DeepClone(DeviceDescriptor::UseDefaultDevice()));
    }

    // Each sample is a bag of `size` words, and shares all but one of them with the next sample. The samples are dealt
    // to the ranks in turn.
    Feed Bags(size_t first, size_t count, size_t size, size_t ranks, size_t rank, bool isSparse) const
    {
        std::vector<SparseIndexType> starts{0};
        std::vector<SparseIndexType> rows;
        for (size_t sample = first + rank; sample < first + count; sample += ranks)
        {
            for (size_t word = sample; word < sample + size; ++word)
                rows.push_back(static_cast<SparseIndexType>(word * 11 % Vocabulary));
            starts.push_back(static_cast<SparseIndexType>(rows.size()));
        }
        if (rows.empty())
            return {};
        const Numbers values(rows.size(), 1 / std::sqrt(size));
        const NDShape shape{Vocabulary, 1, starts.size() - 1};
        const auto view = std::make_shared<NDArrayView>(
            DataType::Double, isSparse ? StorageFormat::SparseCSC : StorageFormat::Dense, shape, Cpu);
        view->CopyFrom(NDArrayView(shape, starts.data(), rows.data(), values.data(), values.size(), Cpu));
        return {{words, std::make_shared<Value>(view)}};
    }

    // The first four steps cover one word in each sample, ranks without samples, too many rows to send as a list, and a
    // rank whose input is dense.
    Numbers Train(size_t ranks, size_t rank, bool isSparse) const
    {
        trainer->TrainMinibatch(Bags(0, 5, 1, ranks, rank, isSparse), false);
        trainer->TrainMinibatch(Bags(3, 1, 3, ranks, rank, isSparse), false);
        trainer->TrainMinibatch(Bags(1, 3, 4000, ranks, rank, isSparse), false);
        trainer->TrainMinibatch(Bags(2, 4, 2, ranks, rank, isSparse && rank != 1), false);
        for (size_t part = 0; part < 2; ++part)
            trainer->ComputeGradients(Bags(part, 2, 2, ranks, rank, isSparse));
        learner->Update(ranks == 1 ? 4 : rank < 2 ? 2 : 0);
        Numbers weights = NumbersOf(parameters[0].Value());
        std::ranges::copy(NumbersOf(parameters[1].Value()), std::back_inserter(weights));
        return weights;
    }

    Variable words;
    Parameters parameters;
    LearnerPtr learner;
    TrainerPtr trainer;
};

LearnerPtr PlainSgd(const Parameters& parameters)
{
    return SGDLearner(parameters, 0.1);
}

bool IsSameOnAllRanks(const Numbers& numbers)
{
    const std::string_view bytes(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double));
    const Numbers hash{static_cast<double>(std::hash<std::string_view>()(bytes) >> 12)};
    std::vector<NDArrayViewPtr> all;
    InitializeDistributed()->Concatenate({ViewOf(DataType::Double, {1}, hash)}, all,
                                         InitializeDistributed()->Workers());
    return NumbersOf(all[0]) == Numbers(WorkerCount(), hash[0]);
}
} // namespace

BOOST_AUTO_TEST_CASE(SparseEmbeddingsTrainAsDenseOnesInOneProcess)
{
    for (const MakeLearner& learner : {MakeLearner(PlainSgd), EveryLearner().at("RMSProp, clipped")})
    {
        const Numbers alone = Embedder(learner, std::nullopt).Train(1, 0, false);
        for (const bool isSharded : {false, true})
        {
            const Numbers together = Embedder(learner, DataParallelOptions{.shardUpdate = isSharded})
                                         .Train(WorkerCount(), WorkerRank(), true);
            BOOST_TEST(RelativeError(together, alone) <= 1e-10);
            BOOST_TEST(IsSameOnAllRanks(together));
        }
    }
    const Numbers rounded = Embedder(PlainSgd, DataParallelOptions{.compression = GradientCompression::BFloat16})
                                .Train(WorkerCount(), WorkerRank(), true);
    BOOST_TEST(RelativeError(rounded, Embedder(PlainSgd, std::nullopt).Train(1, 0, false)) <= 1e-2);
    BOOST_TEST(IsSameOnAllRanks(rounded));
}

BOOST_AUTO_TEST_CASE(SparseEmbeddingsSendRowsOnlyWhereThatIsCheaper)
{
    const Embedder model(PlainSgd, DataParallelOptions());
    const auto bytesOfAStep = [&](size_t size, bool isSparse) {
        const size_t before = BytesSentByWorker();
        model.trainer->TrainMinibatch(model.Bags(0, 2, size, WorkerCount(), WorkerRank(), isSparse), false);
        return BytesSentByWorker() - before;
    };
    bytesOfAStep(1, false);
    const size_t dense = bytesOfAStep(1, false);
    BOOST_TEST(bytesOfAStep(3, true) <= dense / 5);
    BOOST_TEST(bytesOfAStep(4000, true) <= dense);
}
