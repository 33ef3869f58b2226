// embedding [WIDTH [WORDS]]: the time of a plain SGD step on an embedding of sparse words, by the size of the
// vocabulary. WORDS is the minibatch of each worker.
#include <CNTKLibrary.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>

using namespace CNTK;

namespace
{
constexpr size_t Classes = 10;

class Job
{
public:
    Job(size_t vocabulary, size_t width, size_t words)
        : m_vocabulary(vocabulary), m_words(words), m_input(InputVariable({vocabulary}, true, DataType::Float)),
          m_labels(InputVariable({Classes}, true, DataType::Float))
    {
        const auto weights = [](const NDShape& shape) {
            return Parameter(shape, DataType::Float, UniformInitializer(0.1));
        };
        const FunctionPtr scores = Times(weights({Classes, width}), Tanh(Times(weights({width, vocabulary}), m_input)));
        m_trainer = CreateTrainer(scores, CrossEntropyWithSoftmax(scores, m_labels),
                                  {DataParallelDistributedLearner(SGDLearner(scores->Parameters(), 0.1))});
    }

    // Words are drawn uniformly, which is the worst case for the caches.
    double MicrosecondsPerStep()
    {
        constexpr size_t steps = 5;
        const auto start = std::chrono::steady_clock::now();
        for (size_t step = 0; step < steps; ++step)
            m_trainer->TrainMinibatch({{m_input, Draw(m_vocabulary)}, {m_labels, Draw(Classes)}}, false);
        m_trainer->PreviousMinibatchLossAverage();
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / steps;
    }

private:
    ValuePtr Draw(size_t dimension)
    {
        std::vector<size_t> indices(m_words);
        std::generate(indices.begin(), indices.end(), [&] { return m_generator() % dimension; });
        return Value::CreateBatch<float>(dimension, indices, DeviceDescriptor::UseDefaultDevice());
    }

    size_t m_vocabulary;
    size_t m_words;
    Variable m_input;
    Variable m_labels;
    TrainerPtr m_trainer;
    std::mt19937_64 m_generator{WorkerRank()};
};
} // namespace

int main(int argc, char** argv)
{
    const size_t width = argc > 1 ? std::stoul(argv[1]) : 64;
    const size_t words = argc > 2 ? std::stoul(argv[2]) : 256;
    Job small(10000, width, words);
    Job large(1000000, width, words);
    double bestSmall = HUGE_VAL;
    double bestLarge = HUGE_VAL;
    for (int round = 0; round < 400; ++round)
    {
        bestSmall = std::min(bestSmall, small.MicrosecondsPerStep());
        bestLarge = std::min(bestLarge, large.MicrosecondsPerStep());
    }
    if (WorkerRank() == 0)
        std::printf("%zu workers: %.0f us a step with 10,000 words, %.0f us with 1,000,000, a ratio of %.2f\n",
                    WorkerCount(), bestSmall, bestLarge, bestLarge / bestSmall);
}
