// Checks that, after warming up, a training step allocates no memory and touches no new page. This program counts every
// allocation on its main thread, including those of libraries, and the page faults of all threads.
#define BOOST_TEST_MODULE Allocations
#include "Cells.h"
#include "EveryLearner.h"

#include <sys/resource.h>

#include <cerrno>

namespace
{
thread_local size_t allocationCount = 0;
} // namespace

// NOLINTBEGIN: these are glibc's names
extern "C"
{
    void* __libc_malloc(size_t);
    void* __libc_calloc(size_t, size_t);
    void* __libc_realloc(void*, size_t);
    void* __libc_memalign(size_t, size_t);

    void* malloc(size_t bytes) noexcept
    {
        ++allocationCount;
        return __libc_malloc(bytes);
    }

    void* calloc(size_t count, size_t bytes) noexcept
    {
        ++allocationCount;
        return __libc_calloc(count, bytes);
    }

    void* realloc(void* memory, size_t bytes) noexcept
    {
        ++allocationCount;
        return __libc_realloc(memory, bytes);
    }

    int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept
    {
        ++allocationCount;
        *memory = __libc_memalign(alignment, bytes);
        return *memory ? 0 : ENOMEM;
    }
}
// NOLINTEND

using namespace support;

namespace
{
long PageFaults()
{
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt; // NOLINT(cppcoreguidelines-pro-type-union-access)
}

// The first call of `steps` is the warm-up. The kernel may move pages at any time, so only one of the later rounds must
// be free of page faults.
void CheckSteady(const std::function<void()>& steps)
{
    const auto costOfSteps = [&] {
        const std::pair before(allocationCount, PageFaults());
        steps();
        return std::pair(allocationCount - before.first, PageFaults() - before.second);
    };
    BOOST_TEST(costOfSteps().first > 0U);
    long fewestFaults = LONG_MAX;
    for (size_t round = 0; round < 3; ++round)
    {
        const auto [allocations, faults] = costOfSteps();
        BOOST_TEST(allocations == 0U);
        fewestFaults = std::min(fewestFaults, faults);
    }
    BOOST_TEST(fewestFaults == 0);
}

MakeWeights WeightsOf(DataType type)
{
    return [type](const NDShape& shape) { return Parameter(shape, type, UniformInitializer(0.1)); };
}

// The model is a residual block that halves the image, followed by dense layers.
void CheckImageSteps(const MakeLearner& makeLearner, DataType type)
{
    const Variable x = InputVariable({8, 8, 2}, type);
    const Variable labels = InputVariable({10}, true, type);
    const MakeWeights weights = WeightsOf(type);
    const auto layer = [&](const Variable& input, size_t size, size_t stride) {
        const auto zeros = [&](const NDShape& shape) { return Constant(shape, type, 0.0); };
        const size_t channels = input.Shape()[2];
        return BatchNormalization(Convolution(weights({size, size, channels, 16}), input, {stride, stride, channels}),
                                  weights({16}), weights({16}), zeros({16}), zeros({16}), zeros({}), true, 1000);
    };
    const Variable stem = ReLU(layer(x, 3, 1));
    const Variable block = ReLU(layer(ReLU(layer(stem, 3, 1)), 3, 2) + layer(stem, 1, 2));
    const Variable maps = Pooling(block, PoolingType::Max, {2, 2}, {2, 2});
    const FunctionPtr scores =
        Times(weights({10, 1024}), Dropout(Tanh(Times(weights({1024, 2, 2, 16}), maps) + weights({1024})), 0.5));
    const LearnerPtr learner = DataParallelDistributedLearner(makeLearner(scores->Parameters()));
    const TrainerPtr trainer =
        CreateTrainer(scores, CrossEntropyWithSoftmax(scores, labels), ClassificationError(scores, labels), {learner},
                      {std::make_shared<ProgressWriter>(1, 0, 1, 0, 1, 0)});

    const auto minibatch = [&](size_t samples) {
        const std::vector<size_t> classes(samples, 3);
        return Feed{{x, BatchOf(x, RandomNumbers(128 * samples, 1))},
                    {labels, type == DataType::Float ? Value::CreateBatch<float>(10, classes, Cpu)
                                                     : Value::CreateBatch<double>(10, classes, Cpu)}};
    };
    const Feed large = minibatch(64);
    const Feed small = minibatch(37);
    CheckSteady([&] {
        trainer->TrainMinibatch(large, false, Cpu);
        trainer->TrainMinibatch(small, false, Cpu);
        trainer->ComputeGradients(small, Cpu);
        trainer->ComputeGradients(large, Cpu);
        learner->Update(101);
        trainer->TestMinibatch(large, Cpu);
    });
}

template <typename T>
void CheckSequenceSteps()
{
    const MakeWeights weights = WeightsOf(AsDataType<T>());
    const Variable x = InputVariable({1}, AsDataType<T>());
    const FunctionPtr loss = Sequence::Last(Lstm(weights, 96, Sequence::Slice(Rnn(weights, 8, x), 1, 0), Future, 0.5));
    const TrainerPtr trainer =
        CreateTrainer(loss, loss, {DataParallelDistributedLearner(SGDLearner(loss->Parameters(), 0.1))});
    const auto minibatch = [&](size_t length) {
        return Feed{{x, Value::Create({1}, std::vector{std::vector<T>(3), std::vector<T>(length)}, Cpu)}};
    };

    // The warm-up sees only the longest sequences. The shorter ones that follow must not allocate either.
    const std::array minibatches{minibatch(20), minibatch(20), minibatch(2), minibatch(11),
                                 minibatch(19), minibatch(20), minibatch(5), minibatch(3)};
    size_t next = 0;
    CheckSteady([&] {
        for (size_t i = 0; i < 2; ++i)
            trainer->TrainMinibatch(minibatches.at(next++), false, Cpu);
    });
}
} // namespace

BOOST_AUTO_TEST_CASE(StepsOnImagesAreSteadyWithEveryLearner)
{
    for (const auto& [name, learner] : EveryLearner())
    {
        BOOST_TEST_INFO_SCOPE(name);
        CheckImageSteps(learner, DataType::Float);
    }
    CheckImageSteps(EveryLearner().at("Adam"), DataType::Double);
}

BOOST_AUTO_TEST_CASE(StepsOnSequencesOfChangingLengthsAreSteady)
{
    CheckSequenceSteps<float>();
    CheckSequenceSteps<double>();
}
