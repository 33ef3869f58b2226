// A steady step allocates nothing. This program counts every allocation of its main thread, the libraries' too.
#define BOOST_TEST_MODULE Allocations
#include "Cells.h"
#include "EveryLearner.h"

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
void CheckSteadySteps(const MakeLearner& makeLearner)
{
    // Doubles, which keep clear of oneDNN: it allocates inside each call.
    constexpr DataType type = DataType::Double;
    const Variable x = InputVariable({8, 8, 2}, type);
    const Variable labels = InputVariable({10}, true, type);
    const auto weights = [](const NDShape& shape) { return Parameter(shape, type, UniformInitializer(0.1)); };
    const auto zeros = [](const NDShape& shape) { return Constant(shape, type, 0.0); };
    const Variable normalized = BatchNormalization(Convolution(weights({3, 3, 2, 8}), x), weights({8}), weights({8}),
                                                   zeros({8}), zeros({8}), zeros({}), true, 1000);
    const Variable maps = Pooling(ReLU(normalized), PoolingType::Max, {2, 2}, {2, 2});
    const FunctionPtr scores =
        Times(weights({10, 512}), Dropout(Tanh(Times(weights({512, 4, 4, 8}), maps) + weights({512})), 0.5));
    const LearnerPtr learner = DataParallelDistributedLearner(makeLearner(scores->Parameters()));
    const TrainerPtr trainer =
        CreateTrainer(scores, CrossEntropyWithSoftmax(scores, labels), ClassificationError(scores, labels), {learner},
                      {std::make_shared<ProgressWriter>(1, 0, 1, 0, 1, 0)});

    const auto minibatch = [&](size_t samples) {
        return Feed{{x, BatchOf(x, RandomNumbers(128 * samples, 1))},
                    {labels, Value::CreateBatch<double>(10, std::vector<size_t>(samples, 3), Cpu)}};
    };
    const Feed large = minibatch(64);
    const Feed small = minibatch(37);
    const auto allocationsOfSteps = [&] {
        const size_t before = allocationCount;
        trainer->TrainMinibatch(large, false, Cpu);
        trainer->TrainMinibatch(small, false, Cpu);
        trainer->ComputeGradients(small, Cpu);
        trainer->ComputeGradients(large, Cpu);
        learner->Update(101);
        trainer->TestMinibatch(large, Cpu);
        return allocationCount - before;
    };
    BOOST_TEST(allocationsOfSteps() > 0U);
    BOOST_TEST(allocationsOfSteps() == 0U);
}
} // namespace

BOOST_AUTO_TEST_CASE(SteadyStepsAllocateNothing)
{
    for (const auto& [name, learner] : EveryLearner())
    {
        BOOST_TEST_INFO_SCOPE(name);
        CheckSteadySteps(learner);
    }
}

BOOST_AUTO_TEST_CASE(StepsOnSequencesOfChangingLengthsAllocateNothing)
{
    const auto weights = [](const NDShape& shape) {
        return Parameter(shape, DataType::Double, UniformInitializer(0.1));
    };
    const Variable x = InputVariable({1}, DataType::Double);
    const FunctionPtr loss = Sequence::Last(Lstm(weights, 8, Sequence::Slice(Rnn(weights, 8, x), 1, 0), Future, 0.5));
    const TrainerPtr trainer =
        CreateTrainer(loss, loss, {DataParallelDistributedLearner(SGDLearner(loss->Parameters(), 0.1))});
    const auto minibatch = [&](size_t length) {
        return Feed{{x, Value::Create({1}, std::vector{Numbers(3), Numbers(length)}, Cpu)}};
    };
    const std::array minibatches{minibatch(20), minibatch(2), minibatch(11)};
    trainer->TrainMinibatch(minibatches[0], false, Cpu);
    trainer->TrainMinibatch(minibatches[0], false, Cpu);
    const size_t before = allocationCount;
    for (const Feed& feed : minibatches)
        trainer->TrainMinibatch(feed, false, Cpu);
    const size_t after = allocationCount;
    BOOST_TEST(after == before);
}
