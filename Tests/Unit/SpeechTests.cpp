// Tests of CTC, the edit distance and cuDNN's recurrent cells, for cases that CNTK cannot run on a CPU or gets wrong.
#include "LongCtc.h"

using namespace support;

namespace
{
ValuePtr SequenceOf(const Variable& input, const Numbers& numbers)
{
    return Value::CreateSequence(input.Shape(), numbers, Cpu);
}

// Returns a frame of labels for each letter. A capital letter begins a token (A is token 0), and a lower-case letter
// continues that token.
Numbers FramesOf(const std::string& word)
{
    Numbers frames(3 * word.size());
    for (size_t step = 0; step < word.size(); ++step)
        frames[3 * step + static_cast<size_t>(std::tolower(word[step]) - 'a')] = word[step] < 'a' ? 2 : 1;
    return frames;
}

// Returns the loss, followed by its gradient.
Numbers CtcOf(const std::string& word, const Numbers& scores, int delay)
{
    const Variable z = InputVariable({3}, DataType::Double, true);
    const Variable y = InputVariable({3}, DataType::Double);
    const FunctionPtr loss = ForwardBackward(LabelsToGraph(y), z, SIZE_MAX, delay);
    Feed outputs{{loss, nullptr}};
    Feed gradients{{z, nullptr}};
    loss->Gradients({{z, SequenceOf(z, scores)}, {y, SequenceOf(y, FramesOf(word))}}, gradients, outputs, Cpu);
    Numbers results = NumbersOf(gradients.at(z)->Data());
    results.insert(results.begin(), NumbersOf(outputs.at(loss)->Data())[0]);
    return results;
}

FunctionPtr StackOf(const Variable& x, const NDShape& weights, const wchar_t* cell = L"lstm")
{
    return OptimizedRNNStack(x, Parameter(weights, DataType::Double, GlorotUniformInitializer(), Cpu), 2, 2, true,
                             cell);
}
} // namespace

BOOST_AUTO_TEST_SUITE(SpeechTests)

BOOST_AUTO_TEST_CASE(TheDelayConstraintCountsThePathsThatAreOnTime)
{
    // With equal scores, all 3^5 paths are equally likely, and 35 of them spell AB. `paths` is how many of those the
    // delay constraint allows, which limits how long a path may stay on A after B's label has begun.
    for (const auto& [delay, paths] : {std::pair(-1, 35.0), {3, 35.0}, {1, 31.0}, {0, 22.0}})
        BOOST_TEST(RelativeError({CtcOf("ABbbb", Numbers(15), delay)[0]}, {std::log(243 / paths)}) < 1e-12);
}

BOOST_AUTO_TEST_CASE(LabelsWithoutRoomOrWithoutTokensAreHarmless)
{
    BOOST_TEST((CtcOf("AA", RandomNumbers(6, 1), -1) == Numbers{1e11, 0, 0, 0, 0, 0, 0}));
    BOOST_TEST(RelativeError(CtcOf("a", Numbers(3), -1), {std::log(3), 1.0 / 3, 1.0 / 3, -2.0 / 3}) < 1e-12);
    BOOST_TEST(RelativeError(CtcOf("A", {0, -HUGE_VAL, 0}, -1), {std::log(2), -0.5, 0, 0.5}) < 1e-12);
    BOOST_TEST(std::isnan(CtcOf("Aa", {NAN, 0, 0, 0, 0, 0}, -1)[0]));
}

BOOST_AUTO_TEST_CASE(LongSequencesGivePyTorchsNumbers)
{
    BOOST_TEST(RelativeError(LongCtc(150, Cpu), CtcOf150) < 1e-11);
    BOOST_TEST(RelativeError(LongCtc(2600, Cpu), {3601.601546662, 4.760952426115}) < 1e-11);
}

BOOST_AUTO_TEST_CASE(CellsGivePyTorchsNumbers)
{
    // The expected values are the outputs of torch.nn.LSTM, GRU and RNN at the second of four steps. The parameter
    // holds their weights, followed by their biases.
    const std::vector<std::tuple<const wchar_t*, size_t, Numbers>> cases{
        {L"lstm", 120, {0.112773034318, 0.024835339076, 0.725872310349, 0.696758085474}},
        {L"gru", 90, {0.542653690705, 0.619908720035, 0.265702379024, 0.839519835122}},
        {L"rnnTanh", 30, {0.977949175805, 0.998819811352, 0.943229162741, 0.820932345636}},
        {L"rnnReLU", 30, {0, 7.59030680045, 1.81716439002, 2.20000666137}},
    };
    const TemporaryFile file("", "model");
    for (const auto& [cell, columns, expected] : cases)
    {
        const FunctionPtr stack = StackOf(InputVariable({3}, DataType::Double),
                                          {NDShape::InferredDimension, NDShape::InferredDimension}, cell);
        Parameter weights = stack->Parameters().at(0);
        BOOST_REQUIRE((weights.Shape() == NDShape{2, columns}));
        Numbers numbers(2 * columns);
        Numbers steps(12);
        for (size_t i = 0; i < numbers.size(); ++i)
            numbers[i] = std::sin(static_cast<double>(i * i)) + 0.2;
        for (size_t i = 0; i < steps.size(); ++i)
            steps[i] = std::cos(static_cast<double>(i));
        weights.SetValue(ViewOf(DataType::Double, weights.Shape(), numbers));
        stack->Save(file.Path());

        const FunctionPtr loaded = Function::Load(file.Path(), Cpu);
        const Variable x = loaded->Arguments().at(0);
        const Numbers outputs = NumbersOf(Evaluate(loaded, {{x, SequenceOf(x, steps)}})->Data());
        BOOST_TEST(RelativeError({outputs.begin() + 4, outputs.begin() + 8}, expected) < 1e-11);
    }
}

BOOST_AUTO_TEST_CASE(AStackWaitsForItsOperandAndTakesAPlainBatch)
{
    const Variable open = PlaceholderVariable();
    const FunctionPtr stack = StackOf(open, {NDShape::InferredDimension, 60});
    const Variable x = InputVariable({3}, DataType::Double, L"", {Axis::DefaultBatchAxis()});
    stack->ReplacePlaceholder(x);
    BOOST_TEST((stack->Parameters().at(0).Shape() == NDShape{4, 60}));
    const Numbers outputs = NumbersOf(Evaluate(stack, {{x, Value::CreateBatch({3}, Numbers(6, 1), Cpu)}})->Data());
    BOOST_TEST(Numbers(outputs.begin(), outputs.begin() + 4) == Numbers(outputs.begin() + 4, outputs.end()));
}

BOOST_AUTO_TEST_CASE(AStackTrainsAlikeOnSparseAndDenseWords)
{
    const auto trained = [](bool isSparse) {
        const Variable x = InputVariable({3}, isSparse, DataType::Double);
        const Parameter weights(ViewOf(DataType::Double, {2, 21}, RandomNumbers(42, 1)));
        const FunctionPtr loss = ReduceSum(OptimizedRNNStack(x, weights, 2, 1, false, L"gru"), Axis(0));
        const ValuePtr words = Value::CreateSequence<double>(3, std::vector<size_t>{2, 0, 2}, Cpu);
        CreateTrainer(loss, loss, {SGDLearner({weights}, 1.0)})
            ->TrainMinibatch({{x, isSparse ? words : SequenceOf(x, NumbersOf(words->Data()))}}, false, Cpu);
        return NumbersOf(weights.Value());
    };
    BOOST_TEST(RelativeError(trained(true), trained(false)) < 1e-14);
}

BOOST_AUTO_TEST_CASE(DrawsFromManyClassesFollowTheirWeights)
{
    constexpr size_t classes = 1100;
    constexpr size_t draws = 1000;
    Numbers weights(classes);
    for (const auto& [place, weight] : {std::pair(3U, 1), {30U, 2}, {500U, 3}, {1099U, 4}})
        weights[place] = weight;
    const FunctionPtr drawn = RandomSample(Constant(ViewOf(DataType::Float, {classes}, weights)), draws, true, 1);
    const Numbers counts = NumbersOf(Evaluate(Times(drawn, Constant({draws}, 1.0F, Cpu)), {})->Data());
    for (size_t i = 0; i < classes; ++i)
        BOOST_TEST(std::abs(counts[i] - weights[i] * draws / 10) <= 4 * std::sqrt(weights[i] * draws / 10));
}

BOOST_AUTO_TEST_CASE(ProductsWithDrawsAreThoseWithTheirDenseForm)
{
    for (const bool allowsDuplicates : {true, false})
    {
        const Variable drawn = RandomSample(Constant({40}, 1.0, Cpu), 6, allowsDuplicates, 1);
        const Constant table(ViewOf(DataType::Double, {40, 3}, RandomNumbers(120, 1)));
        const auto products = [&](const Variable& picks) {
            return Splice({TransposeTimes(picks, table), Transpose(TransposeTimes(table, picks)),
                           Transpose(Times(Transpose(table), picks))},
                          Axis(0));
        };
        const Numbers both = NumbersOf(Evaluate(Splice({products(drawn), products(Abs(drawn))}, Axis(1)), {})->Data());
        BOOST_TEST(Numbers(both.begin(), both.begin() + 54) == Numbers(both.begin() + 54, both.end()));
    }
}

// The sampled classes would take 80 GB as a dense matrix.
BOOST_AUTO_TEST_CASE(NoiseContrastiveEstimationLearnsSequencesOverALargeVocabulary)
{
    constexpr size_t words = 1000000;
    const Variable x = InputVariable({2}, DataType::Float);
    const Variable y = InputVariable({words}, true, DataType::Float);
    const Parameter weights({2, words}, 0.0F, Cpu);
    const Parameter biases({1, words}, -8.0F, Cpu);
    const FunctionPtr loss = NCELoss(weights, biases, x, y, Constant({words}, 1.0F, Cpu), 20000, true, 1);
    const TrainerPtr trainer = CreateTrainer(loss, loss, {SGDLearner({weights, biases}, 0.5)});
    const Feed feed{{x, Value::Create({2}, std::vector<std::vector<float>>{{1, 0, 0, 1}, {1, 1}}, Cpu)},
                    {y, Value::Create<float>(words, std::vector<std::vector<size_t>>{{7, words - 1}, {99}}, Cpu)}};
    trainer->TrainMinibatch(feed, false, Cpu);
    const double first = trainer->PreviousMinibatchLossAverage();
    trainer->TrainMinibatch(feed, false, Cpu);
    BOOST_TEST(trainer->PreviousMinibatchSampleCount() == 3U);
    BOOST_TEST(trainer->PreviousMinibatchLossAverage() < first - 0.2);
}

BOOST_AUTO_TEST_CASE(MistakesAreRefused)
{
    const Variable x = InputVariable({3}, DataType::Double);
    const Variable wide = InputVariable({3, 2}, DataType::Double);
    BOOST_TEST(Throws("must have 240 elements", [&] { StackOf(x, {2, 7})->Output(); }));
    BOOST_TEST(Throws("must be lstm, gru", [&] { StackOf(x, {2, 120}, L"LSTM")->Output(); }));
    BOOST_TEST(Throws("must be a vector", [&] { StackOf(wide, {2, 120})->Output(); }));
    BOOST_TEST(Throws("there are only 3", [&] { ForwardBackward(LabelsToGraph(x), x, 3, -1)->Output(); }));
    BOOST_TEST(Throws("or -1 for none", [&] { ForwardBackward(LabelsToGraph(x), x, 2, -2)->Output(); }));
    BOOST_TEST(Throws("for each token", [&] { EditDistanceError(x, wide, 1, 1, 1, false, {})->Output(); }));
}

BOOST_AUTO_TEST_SUITE_END()
