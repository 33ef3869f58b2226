// Checks that any number of ranks trains the same recurrent model, on sentences of different lengths. This file is part
// of the Reference program.
#include "Cells.h"
#include "Model.h"

using namespace support;

namespace
{
constexpr size_t Words = 11;
constexpr size_t Tags = 3;

struct Tagging
{
    bool isSparse;
    bool isPerSentence;
    DataType type;
};

class Tagger
{
public:
    Tagger(const Tagging& tagging, bool distributed) : m_words(InputVariable({Words}, tagging.isSparse, tagging.type))
    {
        Internal::ResetRandomSeed(distributed ? 100 * WorkerRank() : 0);
        const auto weights = [&](const NDShape& shape) -> Variable {
            return m_parameters.emplace_back(shape, tagging.type, UniformInitializer(0.5), m_device);
        };
        const Variable embedded = Times(weights({3, Words}), m_words);
        const Variable states = Rnn(weights, 2, Lstm(weights, 3, embedded, Past, 0.3), Future);

        // The slice has its own sequence layout. Dropout on it must not depend on how the samples are divided among the
        // ranks either.
        const Variable features = tagging.isPerSentence
                                      ? Variable(Sequence::ReduceSum(Dropout(Sequence::Slice(states, -3, 0), 0.3)))
                                      : states;
        const FunctionPtr scores = Times(weights({Tags, 2}), features);
        m_labels = InputVariable({Tags}, true, tagging.type, scores->Output().DynamicAxes());
        LearnerPtr learner =
            MomentumSGDLearner(m_parameters, LearningRateSchedule(0.3), TrainingParameterPerSampleSchedule(0.95));
        m_trainer =
            CreateTrainer(scores, CrossEntropyWithSoftmax(scores, m_labels), ClassificationError(scores, m_labels),
                          {distributed ? DataParallelDistributedLearner(learner) : learner});
    }

    // Each rank takes a consecutive range of the sentences, which is sometimes empty.
    void Train(size_t ranks, size_t rank)
    {
        size_t first = 0;
        for (const size_t count : {5, 1, 7, 2, 4})
        {
            m_trainer->TrainMinibatch(Sentences(first + count * rank / ranks, first + count * (rank + 1) / ranks),
                                      false, m_device);
            figures.insert(figures.end(), {m_trainer->PreviousMinibatchLossAverage(),
                                           m_trainer->PreviousMinibatchEvaluationAverage()});
            first += count;
        }
    }

    Numbers Weights() const
    {
        Numbers weights;
        for (const Parameter& parameter : m_parameters)
            std::ranges::copy(NumbersOf(parameter.Value()), std::back_inserter(weights));
        return weights;
    }

    size_t SamplesSeen() const { return m_trainer->TotalNumberOfSamplesSeen(); }

    Numbers figures;

private:
    using Tokens = std::vector<std::vector<size_t>>;

    static ValuePtr OneHot(const Variable& input, const Tokens& tokens)
    {
        const size_t size = input.Shape()[0];
        const ValuePtr sparse = input.GetDataType() == DataType::Float ? Value::Create<float>(size, tokens, Cpu)
                                                                       : Value::Create<double>(size, tokens, Cpu);
        const NDArrayViewPtr dense = ViewOf(input.GetDataType(), sparse->Shape(), NumbersOf(sparse->Data()));
        return input.IsSparse() ? sparse : std::make_shared<Value>(dense, sparse->Mask());
    }

    Feed Sentences(size_t begin, size_t end) const
    {
        Tokens words(end - begin);
        Tokens tags(end - begin);
        for (size_t number = begin; number < end; ++number)
            for (size_t step = 0; step < 1 + number % 5; ++step)
            {
                words[number - begin].push_back((number + step * step) % Words);
                if (step == 0 || m_labels.HasSequenceAxis())
                    tags[number - begin].push_back((number + step) % Tags);
            }
        return begin == end ? Feed() : Feed{{m_words, OneHot(m_words, words)}, {m_labels, OneHot(m_labels, tags)}};
    }

    DeviceDescriptor m_device = DeviceDescriptor::UseDefaultDevice();
    Variable m_words;
    Variable m_labels;
    std::vector<Parameter> m_parameters;
    TrainerPtr m_trainer;
};
} // namespace

BOOST_AUTO_TEST_CASE(EachRankResumesItsOwnTruncatedSequence)
{
    const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    const Variable x = InputVariable({1}, DataType::Double);
    const Parameter weight({1}, DataType::Double, 1.0, device);
    const FunctionPtr sum = Loop({1}, [&](const Variable& before) { return ElementTimes(weight, x) + before; });
    const TrainerPtr trainer = CreateTrainer(sum, sum, {DataParallelDistributedLearner(SGDLearner({weight}, 0.0))});
    const auto rank = static_cast<double>(WorkerRank());
    const auto sumAfter = [&](double step, bool starts) {
        Feed outputs{{sum, nullptr}};
        trainer->TrainMinibatch({{x, Value::CreateSequence({1}, Numbers{step}, starts, device)}}, false, outputs,
                                device);
        return NumbersOf(outputs.at(sum)->Data()).at(0);
    };
    const TemporaryFile file("", "model");
    sumAfter(rank, true);
    trainer->SaveCheckpoint(file.Path());
    BOOST_TEST(sumAfter(100, false) == rank + 100);
    trainer->RestoreFromCheckpoint(file.Path());
    BOOST_TEST(sumAfter(200, false) == rank + 200);
}

BOOST_AUTO_TEST_CASE(RaggedSequencesWithDropoutInARecurrence)
{
    for (const Tagging tagging : {Tagging{false, false, DataType::Float}, Tagging{true, false, DataType::Double},
                                  Tagging{true, true, DataType::Float}, Tagging{false, true, DataType::Double}})
    {
        BOOST_TEST_INFO_SCOPE((tagging.isSparse ? "sparse" : "dense")
                              << (tagging.isPerSentence ? ", per sentence" : ", per word"));
        Tagger alone(tagging, false);
        alone.Train(1, 0);
        Tagger together(tagging, true);
        together.Train(WorkerCount(), WorkerRank());

        const double tolerance = tagging.type == DataType::Float ? 1e-5 : 1e-12;
        BOOST_TEST(RelativeError(together.Weights(), alone.Weights()) <= tolerance);
        BOOST_TEST(RelativeError(together.figures, alone.figures) <= tolerance);
        BOOST_TEST(together.SamplesSeen() == (tagging.isPerSentence ? 19U : 55U));
        CheckSameOnAllRanks(together.Weights());
    }
}
