// What the operators do with open dimensions, with bad arguments, and where the conformance probes do not look.
#include "Ops/Registry.h"
#include "Support.h"

using namespace support;

namespace
{
constexpr size_t Free = NDShape::FreeDimension;
constexpr size_t Inferred = NDShape::InferredDimension;

Variable Input(const NDShape& shape)
{
    return InputVariable(shape, DataType::Double);
}

Variable Given(const NDShape& shape, const Numbers& numbers)
{
    return Constant(ViewOf(DataType::Double, shape, numbers));
}

Numbers ValueOf(const FunctionPtr& function, const Feed& feed = {})
{
    return NumbersOf(Evaluate(function, feed)->Data());
}

using Builder = FunctionPtr (*)(const Variable&);
#define LOCKSTEP_OF_X(...) [](const Variable& x) -> FunctionPtr { return __VA_ARGS__; }
} // namespace

BOOST_AUTO_TEST_SUITE(ShapeRuleTests)

BOOST_AUTO_TEST_CASE(AFreeDimensionOrAPlaceholderGivesWhatAFixedShapeDoes)
{
    const std::vector<std::pair<Builder, NDShape>> cases{
        {LOCKSTEP_OF_X(Clip(x, Given({2}, {-0.5, 0}), Given({}, {0.5}))), {2, Free}},
        {LOCKSTEP_OF_X(Times(Given({1, 2}, {1, 2}), x)), {1, Free}},
        {LOCKSTEP_OF_X(Times(x, TransposeAxes(x, Axis(0), Axis(1)))), {2, 2}},
        {LOCKSTEP_OF_X(HardSigmoid(SELU(x), 0.1F, 0.3F)), {2, Free}},
        {LOCKSTEP_OF_X(Cast(Sum({x}), DataType::Float)), {2, Free}},
        {LOCKSTEP_OF_X(ReduceMean(x, Axis(1))), {2, 1}},
        {LOCKSTEP_OF_X(ReduceL2(x, {Axis(0)}, false)), {Free}},
        {LOCKSTEP_OF_X(Argmax(x, Axis(-1))), {2, 1}},
        {LOCKSTEP_OF_X(Softmax(x, Axis(1))), {2, Free}},
        {LOCKSTEP_OF_X(Flatten(x)), {Free, 1}},
        {LOCKSTEP_OF_X(Squeeze(ExpandDims(x, Axis(1)))), {2, Free}},
        {LOCKSTEP_OF_X(Slice(x, {Axis(1)}, {-2}, {0})), {2, Free}},
        {LOCKSTEP_OF_X(Slice(x, {Axis(1)}, {1}, {3})), {2, 2}},
        {LOCKSTEP_OF_X(Splice({x, Given({2}, {1, 2})}, Axis(1))), {2, Free}},
        {LOCKSTEP_OF_X(Splice({x, Given({1}, {1})}, Axis(0))), {3, Free}},
        {LOCKSTEP_OF_X(Pad(x, PaddingMode::REFLECTPAD, {1, 2}, {0, 0})), {3, Free}},
        {LOCKSTEP_OF_X(GatherOp(Given({3}, {2, 0, 4}), x)), {2, 3}},
        {LOCKSTEP_OF_X(OneHotOp(Abs(x), 3, false, Axis(-1))), {2, Free, 3}},
        {LOCKSTEP_OF_X(Alias(TopK(x, 2, Axis(1))->Outputs()[1])), {2, 2}},
        {LOCKSTEP_OF_X(CosineDistance(x, OnesLike(x))), {}},
    };
    for (size_t i = 0; i < cases.size(); ++i)
    {
        BOOST_TEST_INFO_SCOPE("case " << i);
        const auto& [build, declared] = cases[i];
        const Variable open = Input({2, Free});
        const FunctionPtr function = build(open);
        BOOST_TEST((function->Output().Shape() == declared));
        for (const size_t length : {3, 5})
        {
            const Variable fixed = Input({2, length});
            const ValuePtr batch = BatchOf(fixed, RandomNumbers(4 * length, i));
            const Numbers expected = ValueOf(build(fixed), {{fixed, batch}});
            BOOST_TEST((ValueOf(function, {{open, batch}}) == expected));
            BOOST_TEST(
                (ValueOf(build(PlaceholderVariable())->ReplacePlaceholder(fixed), {{fixed, batch}}) == expected));
        }
    }
}

BOOST_AUTO_TEST_CASE(DataThatIsTooShortForAFreeDimensionIsRefused)
{
    const Variable x = Input({Free});
    const Feed feed{{x, BatchOf(Input({2}), {1, 2})}};
    BOOST_TEST(Throws("from 1 up to 3", [&] { ValueOf(Slice(x, {Axis(0)}, {1}, {3}), feed); }));
    BOOST_TEST(Throws("only 2 elements", [&] { ValueOf(Alias(TopK(x, 3)->Outputs()[0]), feed); }));
    BOOST_TEST(Throws("sizes 2 and 3", [&] { ValueOf(x + Given({3}, {1, 2, 3}), feed); }));
}

BOOST_AUTO_TEST_CASE(ParametersInferTheirShapesThroughAnyOperator)
{
    const Variable x = Input({3, 2});
    const Parameter slopes({Inferred}, 0.5);
    const Parameter other({Inferred, Inferred}, 0.5);
    const Parameter weights({Inferred, 4}, 0.5);
    const Parameter classes({Inferred, 5}, 0.5);
    PReLU(slopes, x)->Output();
    ElementSelect(Given({}, {1}), other, x)->Output();
    TransposeTimes(weights, x)->Output();
    NCELoss(classes, Parameter({1, 5}, 0.0), Input({3}), Input({5}), Constant({5}, 1.0), 2)->Output();
    BOOST_TEST((slopes.Shape() == NDShape{3}));
    BOOST_TEST((other.Shape() == NDShape{3, 2}));
    BOOST_TEST((weights.Shape() == NDShape{3, 4}));
    BOOST_TEST((classes.Shape() == NDShape{3, 5}));
}

BOOST_AUTO_TEST_CASE(BadArgumentsAreRefused)
{
    using Ints = std::vector<int>;
    const std::vector<std::pair<const char*, Builder>> cases{
        {"cannot be inferred from a free", LOCKSTEP_OF_X(Input({Free}) + Parameter({Inferred}, x.GetDataType(), 0.0))},
        {"no axis 2", LOCKSTEP_OF_X(ReduceSum(x, Axis(2)))},
        {"that dynamic axis and no other", LOCKSTEP_OF_X(ReduceSum(x, Axis::DefaultBatchAxis()))},
        {"no reduction 'Median'", LOCKSTEP_OF_X(Internal::ReduceElements(x, L"Median", Axis(0)))},
        {"cannot become", LOCKSTEP_OF_X(Reshape(x, {(size_t{1} << 63) + 3, 2}))},
        {"must have size 1", LOCKSTEP_OF_X(Squeeze(x, {Axis(0)}))},
        {"each axis once", LOCKSTEP_OF_X(Transpose(x, {Axis(0), Axis(0)}))},
        {"no axis 2000000000", LOCKSTEP_OF_X(TransposeAxes(x, Axis(0), Axis(2000000000)))},
        {"from -4 up to 0", LOCKSTEP_OF_X(Slice(x, {Axis(0)}, {-4}, {0}))},
        {"from 0 up to -4", LOCKSTEP_OF_X(Slice(x, {Axis(0)}, {0}, {-4}))},
        {"stride cannot be 0", LOCKSTEP_OF_X(Slice(x, {Axis(0)}, {0}, {1}, Ints{0}))},
        {"one end index", LOCKSTEP_OF_X(Slice(x, {Axis(0), Axis(1)}, {0, 0}, {1}))},
        {"sizes 3 and 2", LOCKSTEP_OF_X(Splice({x, Transpose(x)}, Axis(1)))},
        {"only 2 elements to mirror", LOCKSTEP_OF_X(Pad(x, PaddingMode::REFLECTPAD, {3, 0}, {0, 0}))},
        {"from 1 to 2^48", LOCKSTEP_OF_X(Pad(x, PaddingMode::CONSTANTPAD, {SIZE_MAX, 0}, {2, 0}))},
        {"classes is 0", LOCKSTEP_OF_X(OneHotOp(x, 0, false, Axis(0)))},
        {"an axis to pick along", LOCKSTEP_OF_X(GatherOp(x, Given({}, {1})))},
        {"k is 4", LOCKSTEP_OF_X(TopK(x, 4))},
        {"two static axes", LOCKSTEP_OF_X(EyeLike(x, false))},
        {"one score", LOCKSTEP_OF_X(LambdaRank(x, x, x))},
        {"below its high end", LOCKSTEP_OF_X(UniformRandomLike(x, 1, 1))},
        {"fewer than the classes", LOCKSTEP_OF_X(RandomSample(Flatten(x), 6, false))},
        {"Float, Double or Float16", LOCKSTEP_OF_X(Cast(x, DataType::Int8))},
    };
    for (const auto& test : cases)
        BOOST_TEST(Throws<std::invalid_argument>(test.first, [&] { test.second(Input({3, 2}))->Outputs(); }),
                   test.first);
    BOOST_TEST(Throws("out of scope", [] { ValueOf(Exp(Cast(Given({1}, {1}), DataType::Float16))); }));
}

BOOST_AUTO_TEST_CASE(IndicesOutOfRangePickZeros)
{
    const Variable indices = Given({6}, {-1, 1.9, 2, 1e30, NAN, -HUGE_VAL});
    BOOST_TEST((ValueOf(GatherOp(indices, Given({2}, {5, 7}))) == Numbers{0, 7, 0, 0, 0, 0}));
}

BOOST_AUTO_TEST_CASE(TopKPutsEarlierTiesFirstAndNaNLast)
{
    const Variable indices = TopK(Given({5}, {NAN, 2, 3, 2, -9}), 5, L"best")->Outputs()[1];
    BOOST_TEST((ValueOf(Alias(indices)) == Numbers{2, 1, 3, 4, 0}));
    BOOST_TEST((indices.Name() == L"best_TopKIndexMask"));
}

BOOST_AUTO_TEST_CASE(AScoreOfNaNIsNotAmongTheTopN)
{
    BOOST_TEST((ValueOf(ClassificationError(Given({3}, {NAN, 1, 2}), Given({3}, {1, 0, 0}), size_t{2})) == Numbers{1}));
}

BOOST_AUTO_TEST_CASE(AQueryMayBeASequenceOfAnyLength)
{
    const Variable scores = Input({1});
    const Variable gains = Input({1});
    const FunctionPtr metric = NDCGAt1(scores, gains, ZerosLike(gains));
    const auto of = [&](const Numbers& someScores, const Numbers& someGains) {
        const auto sequence = [](const Numbers& steps) {
            return std::make_shared<Value>(ViewOf(DataType::Double, {1, steps.size(), 1}, steps));
        };
        return ValueOf(metric, {{scores, sequence(someScores)}, {gains, sequence(someGains)}})[0];
    };
    BOOST_TEST(of({1}, {4}) == 100);
    BOOST_TEST(of({1, 3, 2}, {4, 2, 0}) == 3 * 50);
    BOOST_TEST(of({1, 1}, {4, 1}) == 2 * 25); // A tie earns nothing.
}

BOOST_AUTO_TEST_CASE(TheWeightedCrossEntropyHasTheGradientOfTheWeightedSum)
{
    const Parameter predicted(ViewOf(DataType::Double, {2}, {0.5, 0.75}));
    Feed gradients{{predicted, nullptr}};
    WeightedBinaryCrossEntropy(predicted, Given({2}, {1, 0}), Given({2}, {3, 2}))->Gradients({}, gradients);
    BOOST_TEST(RelativeError(NumbersOf(gradients.at(predicted)->Data()), {-3 / 0.5, 2 / 0.25}) < 1e-12);
}

// With a uniform noise distribution and equal scores, the loss does not depend on which classes are drawn.
BOOST_AUTO_TEST_CASE(NoiseContrastiveLossHasItsClosedForm)
{
    const double score = 0.25 * (1 + 2) + 0.5;
    const double prior = 3.0 / 4;
    const double logSum = std::log(std::exp(score) + prior);
    const FunctionPtr loss = NCELoss(Parameter({2, 4}, 0.25), Parameter({1, 4}, 0.5), Given({2}, {1, 2}),
                                     Given({4}, {0, 0, 1, 0}), Constant({4}, 7.0), 3);
    BOOST_TEST(RelativeError(ValueOf(loss), {logSum - score + 3 * (logSum - std::log(prior))}) < 1e-12);
}

BOOST_AUTO_TEST_CASE(ClassesAreDrawnByTheirWeights)
{
    constexpr size_t draws = 20000;
    const Variable weights = Given({4}, {1, 0, 2, 5});
    const Numbers expected{0.125, 0, 0.25, 0.625};
    BOOST_TEST(RelativeError(ValueOf(ReduceMean(RandomSample(weights, draws, true, 1), Axis(1))), expected) < 0.02);

    // When two classes are drawn without replacement, class 0 is among them with probability 1/8 + 2/8 * 1/6 + 5/8 *
    // 1/3.
    const Variable samples = Input({1});
    const FunctionPtr pairs = RandomSample(ReconcileDynamicAxes(weights, samples), 2, false, 2);
    const FunctionPtr ofFirst = ReduceMean(Slice(pairs, {Axis(0)}, {0}, {1}), Axis::AllAxes());
    BOOST_TEST(std::abs(2 * ValueOf(ofFirst, {{samples, BatchOf(samples, Numbers(draws))}})[0] - 0.375) < 0.02);
    const Numbers estimate = ValueOf(RandomSampleInclusionFrequency(weights, 2, false));
    BOOST_TEST(RelativeError(estimate, {0.375, 0, 0.702, 0.923}) < 0.1);
    BOOST_TEST(std::abs(estimate[0] + estimate[2] + estimate[3] - 2) < 1e-9);
}

BOOST_AUTO_TEST_CASE(ThePrimitivesOfOlderFilesMatchTheirSuccessors)
{
    const Variable x = Input({3});
    const Variable y = Input({3});
    const Feed feed{{x, BatchOf(x, {0.1, 0.7, 0.2, 0.5, 0.3, 0.4})}, {y, BatchOf(y, {0, 1, 0, 0, 0, 1})}};
    const auto old = [](const wchar_t* opName, const std::vector<Variable>& operands) {
        return lockstep::Apply(opName, operands, {}, L"");
    };
    const auto total = [](const Variable& each) { return ReduceSum(each, Axis::AllAxes()); };
    const std::vector<std::pair<FunctionPtr, FunctionPtr>> pairs{
        {old(L"Sigmoid", {x}), Sigmoid(x)},
        {old(L"Pass", {x}), Alias(x)},
        {old(L"LogSoftmax", {x}), LogSoftmax(x)},
        {old(L"SumAll", {x}), total(x)},
        {old(L"SquaredError", {x, y}), total(SquaredError(x, y))},
        {old(L"CrossEntropyWithSoftmax", {x, y}), total(CrossEntropyWithSoftmax(x, y))},
        {old(L"ClassificationError", {x, y}), total(ClassificationError(x, y))},
        {old(L"Logistic", {x, y}), total(BinaryCrossEntropy(x, y))},
    };
    for (const auto& [before, now] : pairs)
        BOOST_TEST(RelativeError(ValueOf(before, feed), ValueOf(now, feed)) < 1e-5);
}

BOOST_AUTO_TEST_CASE(ProductsAndGathersSwapTheirOperandsForPython)
{
    const Variable a = Input({3, 3});
    const Variable b = Input({3, 3});
    const auto isSwapped = [](const FunctionPtr& function) {
        return function->RootFunction()->Inputs(true)[0] == function->RootFunction()->Inputs()[1];
    };
    for (const FunctionPtr& function :
         {Times(a, b), TransposeTimes(a, b), GatherOp(a, b), GatherOp(Input({3}), b, Axis(0))})
        BOOST_TEST((isSwapped(function) && isSwapped(function->Clone())));
    BOOST_TEST((!isSwapped(a + b) && !isSwapped(ElementMax(a, b))));
}

BOOST_AUTO_TEST_CASE(EachColumnOfAMatrixIsAClassification)
{
    const Variable scores = Given({2, 2}, {0, 0, 1, 3});
    const Variable labels = Given({2, 2}, {1, 0, 1, 0});
    BOOST_TEST((ValueOf(ClassificationError(scores, labels)) == Numbers{0, 1}));
    BOOST_TEST(RelativeError(ValueOf(CrossEntropyWithSoftmax(scores, labels)), {std::log(2), std::log1p(std::exp(2))}) <
               1e-12);
}

BOOST_AUTO_TEST_CASE(TheHelpersForImportedModelsMultiplyAsTheySay)
{
    const Variable a = Given({2, 2}, {1, 2, 3, 4});
    const Variable both = Splice({a, Transpose(a)}, Axis(2));
    BOOST_TEST((ValueOf(Internal::MatMul(both, a)) == Numbers{7, 10, 15, 22, 10, 14, 14, 20}));
    BOOST_TEST((ValueOf(Internal::Gemm(a, a, a, 2, 3, true)) == Numbers{13, 28, 31, 62}));
    BOOST_TEST((Internal::Unsqueeze(a, {Axis(1), Axis(-1)})->Output().Shape() == NDShape{2, 1, 2, 1}));
}

BOOST_AUTO_TEST_CASE(ConstantsGiveWayToTheTypeOfWhatABlockIsGiven)
{
    const Variable labels = Given({2}, {1, 0});
    BOOST_TEST((BinaryCrossEntropy(Input({2}), labels)->Output().GetDataType() == DataType::Double));
    BOOST_TEST((BinaryCrossEntropy(labels, labels)->Output().GetDataType() == DataType::Double));
    const FunctionPtr loss = BinaryCrossEntropy(Parameter({2}, 0.3), labels);
    BOOST_TEST(ValueOf(loss->Clone(ParameterCloningMethod::Freeze)) == ValueOf(loss));

    const Variable hole = PlaceholderVariable();
    const FunctionPtr mean = Mean({Abs(hole), LeakyReLU(hole, 0.5)})->ReplacePlaceholder(Parameter({1}, -4.0F));
    BOOST_TEST((mean->Output().GetDataType() == DataType::Float));
    BOOST_TEST(ValueOf(mean) == Numbers{1});
}

BOOST_AUTO_TEST_CASE(WithoutDynamicAxesSoftmaxTakesEachColumnForASample)
{
    const Variable scores = Given({2, 2}, {1, 1, 3, 3 + std::log(3)});
    BOOST_TEST(RelativeError(ValueOf(Softmax(scores)), {0.5, 0.5, 0.25, 0.75}) < 1e-12);
    BOOST_TEST(ValueOf(Hardmax(scores)) == Numbers({1, 0, 0, 1}));
}

BOOST_AUTO_TEST_CASE(TheClassesOfAMatrixMayBeOpen)
{
    const Variable scores = Input({Free, 2});
    const Variable labels = Input({Free, 2});
    const Feed feed{{scores, Value::CreateBatch<double>({2, 2}, Numbers{1, 2, 4, 3}, Cpu)},
                    {labels, Value::CreateBatch<double>({2, 2}, Numbers{0, 1, 0, 1}, Cpu)}};
    BOOST_TEST(ValueOf(ClassificationError(scores, labels), feed) == Numbers({0, 1}));
    BOOST_TEST(ValueOf(ClassificationError(scores, Given({2, 2}, {0, 1, 0, 1})), feed) == Numbers({0, 1}));
}

BOOST_AUTO_TEST_CASE(AnOutputMayBeALiteralThatIsAlsoUsed)
{
    const Variable x = Input({1});
    const FunctionPtr sum = ReduceSum(x, Axis::AllAxes());
    const FunctionPtr one = OnesLike(sum);
    const FunctionPtr both = Combine({one, one + sum});
    Feed outputs{{both->Outputs()[0], nullptr}, {both->Outputs()[1], nullptr}};
    both->Evaluate({{x, BatchOf(x, {2, 3})}}, outputs, Cpu);
    BOOST_TEST((outputs[one]->AsScalar<double>() == 1 && outputs[both->Outputs()[1]]->AsScalar<double>() == 6));
}

BOOST_AUTO_TEST_CASE(AStridedPointKernelOnFewChannelsHasItsGradientOnOneThread)
{
    const auto gradient = [](DataType type, size_t channels) {
        const Variable x = InputVariable({32, 32, channels}, type);
        const Parameter kernel({1, 1, channels, 16}, type, 0.5);
        Feed gradients{{kernel, nullptr}};
        Square(Convolution(kernel, x, {2, 2, channels}, {true}, {false}))
            ->Gradients({{x, BatchOf(x, RandomNumbers(8 * x.Shape().TotalSize(), 1))}}, gradients, Cpu);
        return NumbersOf(gradients[kernel]->Data());
    };
    SetMaxNumCPUThreads(1);
    for (const size_t channels : {1, 3, 7, 16, 17})
        BOOST_TEST(RelativeError(gradient(DataType::Float, channels), gradient(DataType::Double, channels)) < 1e-4);
    SetMaxNumCPUThreads(0);
}

BOOST_AUTO_TEST_SUITE_END()
