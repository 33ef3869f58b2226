// Placeholders, blocks, clones, free dimensions and a program's own functions.
#include "Support.h"
#include "UserFunction.h"

#include <thread>

using namespace support;

namespace
{
constexpr size_t Free = NDShape::FreeDimension;
constexpr size_t Inferred = NDShape::InferredDimension;

Parameter Weights(const NDShape& shape, size_t seed = 1)
{
    return Parameter(ViewOf(DataType::Double, shape, RandomNumbers(shape.TotalSize(), seed)));
}

Variable Batched(const NDShape& shape)
{
    return InputVariable(shape, DataType::Double, {Axis::DefaultBatchAxis()});
}

ValuePtr ValueOf(const NDShape& shape, const Numbers& numbers)
{
    return std::make_shared<Value>(ViewOf(DataType::Double, shape, numbers));
}

Numbers Result(const FunctionPtr& function, const Feed& feed = {})
{
    return NumbersOf(Evaluate(function, feed)->Data());
}

FunctionPtr Wrapped(const Variable& operand, const std::function<FunctionPtr(const Variable&)>& body)
{
    const Variable inner = PlaceholderVariable();
    return AsBlock(body(inner), {{inner, operand}}, L"Wrapped");
}

// Trains the model's output towards zero for a few steps, and returns the weights.
Numbers Trained(const FunctionPtr& model, const std::vector<Feed>& minibatches)
{
    const FunctionPtr loss = ReduceSum(Square(model), Axis::AllStaticAxes());
    const TrainerPtr trainer = CreateTrainer(model, loss, {SGDLearner(model->Parameters(), 0.1)});
    for (const Feed& feed : minibatches)
        trainer->TrainMinibatch(feed, false, Cpu);
    return NumbersOf(model->Parameters().front().Value());
}
} // namespace

BOOST_AUTO_TEST_SUITE(CompositionTests)

BOOST_AUTO_TEST_CASE(ARefusedReplacementLeavesTheGraphAsItWas)
{
    const Variable hole = PlaceholderVariable();
    const FunctionPtr layer = Tanh(Times(Weights({2, 3}), Exp(hole)));
    BOOST_TEST(Throws("expects 3", [&] { layer->ReplacePlaceholder(Batched({4})); }));
    BOOST_TEST(Throws("recurrence", [&] { layer->ReplacePlaceholder(layer); }));
    BOOST_TEST(Throws("is not a placeholder of", [&] { layer->ReplacePlaceholders({{Batched({3}), hole}}); }));
    BOOST_TEST((layer->Placeholders() == std::vector{hole}));
    BOOST_TEST(layer->Output().Shape().IsUnknown());
    BOOST_TEST((layer->ReplacePlaceholder(Batched({3}))->Output().Shape() == NDShape{2}));
}

BOOST_AUTO_TEST_CASE(ShapesAndTypesAreInferredThroughBlocks)
{
    const Parameter inside({2, Inferred}, DataType::Unknown, ConstantInitializer(1));
    const Parameter passed({Inferred}, DataType::Double, ConstantInitializer(10));
    const Parameter bias(NDShape::Unknown(), DataType::Double, ConstantInitializer(100));
    const Variable first = PlaceholderVariable();
    const Variable second = PlaceholderVariable();
    const Variable third = PlaceholderVariable();
    const FunctionPtr layer =
        AsBlock(Times(inside, first) + second + third + bias,
                {{first, PlaceholderVariable()}, {second, passed}, {third, Constant::Scalar(0.5F)}}, L"Layer");
    const Variable x = Batched({3});
    layer->ReplacePlaceholder(x);
    BOOST_TEST((inside.Shape() == NDShape{2, 3} && passed.Shape() == NDShape{2} && bias.Shape() == NDShape{2}));
    BOOST_TEST(Result(layer, {{x, ValueOf({3, 1}, {1, 2, 3})}}) == Numbers({116.5, 116.5}));
}

BOOST_AUTO_TEST_CASE(EveryWayToCloneNestedBlocksComputesTheSame)
{
    const Variable x = Batched({2});
    Parameter w = Weights({2, 2});
    const auto dense = [&](const Variable& in) {
        return Wrapped(in, [&](const Variable& v) { return Tanh(Times(w, v)); });
    };
    const FunctionPtr model = Wrapped(dense(x), [&](const Variable& v) { return Combine({dense(v) + v}); });
    const ValuePtr batch = ValueOf({2, 3}, RandomNumbers(6, 2));
    const Numbers expected = Result(model, {{x, batch}});

    using Method = ParameterCloningMethod;
    std::vector<std::pair<FunctionPtr, Method>> clones;
    for (const Method method : {Method::Share, Method::Clone, Method::Freeze})
        for (const FunctionPtr& clone : {model->Clone(method), model->CloneFlattened(method)})
        {
            BOOST_TEST(Result(clone, {{clone->Arguments().at(0), batch}}) == expected);
            BOOST_TEST(clone->Parameters().size() == (method == Method::Freeze ? 0 : 1));
            clones.emplace_back(clone, method);
        }
    model->CloneFlattened()->PreorderTraverse([](const FunctionPtr& f) { BOOST_TEST(!f->IsBlock()); });

    const FunctionPtr doubled = model->Clone(Method::Share, {{x, x}, {w, w + w}});
    const Numbers withDoubled = Result(doubled, {{x, batch}});
    w.SetValue(Evaluate(w + w, {})->Data());
    BOOST_TEST(Result(model, {{x, batch}}) == withDoubled);
    for (const auto& [clone, method] : clones)
        BOOST_TEST((Result(clone, {{clone->Arguments().at(0), batch}}) == expected) == (method != Method::Share));
}

BOOST_AUTO_TEST_CASE(AParameterThatFillsAHoleOfABlockMovesInside)
{
    const Parameter own({}, 5.0);
    const Parameter given({}, 2.0);
    const Variable hole = PlaceholderVariable();
    const FunctionPtr block = Wrapped(hole, [&](const Variable& v) { return v - own; });
    const FunctionPtr clone = block->Clone(ParameterCloningMethod::Share, {{hole, given}});
    for (const FunctionPtr& filled : {clone, block->ReplacePlaceholder(given)})
    {
        BOOST_TEST((filled->Parameters() == std::vector{given, own}));
        BOOST_TEST(Result(filled) == Numbers{-3});
    }
}

BOOST_AUTO_TEST_CASE(AReplacementMadeOfClonedPartsUsesTheirClones)
{
    const Variable a = Batched({1});
    const Variable b = Batched({1});
    const FunctionPtr twice = a + a;
    const FunctionPtr clone = Minus(twice, b)->Clone(ParameterCloningMethod::Clone, {{b, Square(twice)}});
    BOOST_REQUIRE(clone->Arguments().size() == 1);
    BOOST_TEST((clone->Arguments()[0] != a));
    BOOST_TEST(Result(clone, {{clone->Arguments()[0], ValueOf({1, 1}, {3})}}) == Numbers{-30});
}

BOOST_AUTO_TEST_CASE(ADeepGraphClonesWithoutRecursion)
{
    FunctionPtr deep = Batched({1});
    for (int layer = 0; layer < 20000; ++layer)
        deep = Alias(deep);
    size_t visited = 0;
    deep->Clone()->PreorderTraverse([&](const FunctionPtr& /*function*/) { ++visited; });
    BOOST_TEST(visited == 20000);
}

BOOST_AUTO_TEST_CASE(ClonesThatShareParametersEvaluateAtOnce)
{
    // A freshly built model has no parameter values or plan yet, so the threads also race to create those.
    const auto build = [] {
        const Parameter w({4, Inferred}, DataType::Double, GlorotUniformInitializer(1, 1, 0, 7));
        const Variable pooled = ReduceSum(Batched({3, Free}), Axis(1));
        return Softmax(Cubed::Of(Wrapped(Reshape(pooled, {3}), [&](const Variable& v) { return Tanh(Times(w, v)); })));
    };
    const auto run = [](const FunctionPtr& model, size_t width) {
        return Result(model, {{model->Arguments()[0], ValueOf({3, width, 2}, RandomNumbers(6 * width, width))}});
    };
    const FunctionPtr model = build();
    std::vector<std::vector<Numbers>> results(4);
    {
        std::vector<std::jthread> threads;
        threads.reserve(results.size());
        for (std::vector<Numbers>& own : results)
            threads.emplace_back([&] {
                const FunctionPtr clone = model->Clone(ParameterCloningMethod::Share);
                for (size_t step = 0; step < 24; ++step)
                    own.push_back(run(step % 2 == 0 ? clone : model, 1 + step / 2));
            });
    }
    const FunctionPtr alone = build();
    for (const std::vector<Numbers>& own : results)
        for (size_t step = 0; step < own.size(); ++step)
            BOOST_TEST(own[step] == run(alone, 1 + step / 2));
}

BOOST_AUTO_TEST_CASE(AUserFunctionTrainsLikeTheOperatorsItStandsFor)
{
    const Variable x = Batched({3});
    const std::vector<Feed> minibatches(3, {{x, ValueOf({3, 4}, RandomNumbers(12, 2))}});
    const auto model = [&](const std::function<FunctionPtr(const Variable&)>& cube) {
        return Times(Weights({2, 2}), Wrapped(cube(Times(Weights({2, 3}), x)), cube));
    };
    const FunctionPtr own = model(Cubed::Of);
    const FunctionPtr builtIn = model([](const Variable& v) { return ElementTimes(Square(v), v); });
    BOOST_TEST(RelativeError(Trained(own, minibatches), Trained(builtIn, minibatches)) < 1e-12);
    BOOST_TEST(RelativeError(NumbersOf(own->Parameters()[1].Value()), NumbersOf(builtIn->Parameters()[1].Value())) <
               1e-12);
    BOOST_TEST(NumbersOf(own->Parameters()[1].Value()) != NumbersOf(Weights({2, 3}).Value()));
}

BOOST_AUTO_TEST_CASE(AUserFunctionSeesPaddedSequencesAndIsChecked)
{
    const Variable x = InputVariable({1}, DataType::Double);
    const FunctionPtr cube = Cubed::Of(x);
    const Feed feed{{x, Value::Create<double>(NDShape{1}, {{1}, {2, 3}}, Cpu)}};
    std::vector<Numbers> sequences;
    Evaluate(cube, feed)->CopyVariableValueTo(cube, sequences);
    BOOST_TEST((sequences == std::vector<Numbers>{{1}, {8, 27}}));

    static_cast<Cubed&>(*cube->RootFunction()).wrongResult = ValueOf({3}, {1, 2, 3});
    BOOST_TEST(Throws("Cubed gave Value([3]", [&] { Evaluate(cube, feed); }));
}

BOOST_AUTO_TEST_CASE(FreeDimensionsTrainLikeFixedOnes)
{
    const auto model = [](const Variable& x, const Parameter& w) { return Tanh(Times(w, x)); };
    const Variable open = Batched({3, Free});
    const Parameter stepped = Weights({2, 3});
    std::vector<Feed> minibatches;
    for (const size_t width : {2, 5, 2})
    {
        const Variable fixed = Batched({3, width});
        const ValuePtr batch = ValueOf({3, width, 2}, RandomNumbers(6 * width, width));
        minibatches.push_back({{open, batch}});
        Trained(model(fixed, stepped), {{{fixed, batch}}});
    }
    BOOST_TEST(Trained(model(open, Weights({2, 3})), minibatches) == NumbersOf(stepped.Value()));
    BOOST_TEST(Throws("must begin with", [&] { Result(Tanh(open), {{open, ValueOf({2, 2, 1}, Numbers(4))}}); }));
}

BOOST_AUTO_TEST_CASE(TheFirstMinibatchSettlesAnInferredInput)
{
    const Variable x = Batched({Inferred});
    const Parameter w({1, Inferred}, 2.0);
    const FunctionPtr model = Times(w, x);
    BOOST_TEST(Result(model, {{x, ValueOf({3, 1}, {1, 2, 3})}}) == Numbers{12});
    BOOST_TEST((w.Shape() == NDShape{1, 3}));
    BOOST_TEST(Throws("does not fit", [&] { Result(model, {{x, ValueOf({2, 1}, {1, 2})}}); }));
}

BOOST_AUTO_TEST_CASE(TheBatchAxisCanBeUnpackedAndRegrouped)
{
    const Variable x = Batched({2});
    const FunctionPtr halves = ToBatch(Reshape(UnpackBatch(x), {1, Inferred}));
    const FunctionPtr back = x + ToBatch(Reshape(UnpackBatch(Square(halves)), {2, Inferred}));
    BOOST_TEST(Result(back, {{x, ValueOf({2, 1}, {1, 2})}}) == Numbers({2, 6}));
    const Feed two{{x, ValueOf({2, 2}, {1, 2, 3, 4})}};
    BOOST_TEST(Result(back, two) == Numbers({2, 6, 12, 20}));
    BOOST_TEST((Evaluate(halves, two)->Shape() == NDShape{1, 4}));
    BOOST_TEST(Throws("a batch of", [&] { Result(x + halves, two); }));
}

BOOST_AUTO_TEST_CASE(AssignmentsSeeOldValuesAndWaitForBackward)
{
    const Parameter a({}, 1.0);
    const Parameter b({}, 2.0);
    const FunctionPtr swap = Assign(a, b) + Wrapped(b, [&](const Variable& target) { return Assign(target, a); });
    Result(swap);
    BOOST_TEST((a.Value()->AsScalar<double>() == 2 && b.Value()->AsScalar<double>() == 1));

    const FunctionPtr square = Assign(a, Square(a));
    Feed outputs{{square, nullptr}};
    Feed gradients{{a, nullptr}};
    const BackPropStatePtr state = square->Forward({}, outputs, Cpu, {square});
    BOOST_TEST(a.Value()->AsScalar<double>() == 2);
    square->Backward(state, {{square, ValueOf({}, {1})}}, gradients);
    BOOST_TEST((gradients[a]->AsScalar<double>() == 4 && a.Value()->AsScalar<double>() == 4));

    const Constant steps({}, 0.0);
    const Variable x = Batched({1});
    Trained(ElementTimes(b, x) + Assign(steps, steps + Constant::Scalar(1.0)), {3, {{x, ValueOf({1, 1}, {1})}}});
    BOOST_TEST(steps.Value()->AsScalar<double>() == 3);
}

BOOST_AUTO_TEST_CASE(ANewDropoutRateReachesCompiledGraphs)
{
    const Variable x = Batched({200});
    const FunctionPtr dropout = Dropout(x, 0.0);
    const FunctionPtr model = Alias(dropout);
    const auto zeros = [&] {
        Feed outputs{{model, nullptr}};
        model->Forward({{x, ValueOf({200, 1}, Numbers(200, 1))}}, outputs, Cpu, {model});
        return std::ranges::count(NumbersOf(outputs[model]->Data()), 0);
    };
    BOOST_TEST(zeros() == 0);
    dropout->SetAttribute(L"dropoutRate", 0.9F);
    BOOST_TEST(Throws("less than 1", [&] { dropout->SetAttribute(L"dropoutRate", 1.5); }));
    BOOST_TEST(zeros() > 150);
}

BOOST_AUTO_TEST_CASE(ValuesGiveBackIndicesAndSequences)
{
    const Variable word = InputVariable({4}, true, DataType::Double);
    const std::vector<std::vector<size_t>> given{{3}, {0, 2}};
    const ValuePtr value = Value::Create<double>(4, given, Cpu);
    std::vector<std::vector<size_t>> indices;
    value->CopyVariableValueTo(word, indices);
    BOOST_TEST((indices == given));
    BOOST_TEST(NumbersOf(value->UnpackVariableValue(word, Cpu).at(0)) == Numbers({0, 0, 0, 1}));
    BOOST_TEST(Internal::AreEqual(*value, *Evaluate(Alias(word), {{word, value}})));
    BOOST_TEST(!Internal::AreEqual(*value, *Value::Create<double>(4, {{3}, {0, 1}}, Cpu)));

    NDArrayView sparse(DataType::Double, StorageFormat::SparseCSC, {2, 2}, Cpu);
    sparse.CopyFrom(*ViewOf(DataType::Double, {2, 2}, {0, 5, 6, 0}));
    BOOST_TEST(std::get<3>(sparse.SparseCSCDataBuffers<double>()) == 2);
    BOOST_TEST(NumbersOf(sparse.Alias()) == Numbers({0, 5, 6, 0}));
    value->Erase();
    BOOST_TEST(Throws("after Erase", [&] { value->Shape(); }));
}

BOOST_AUTO_TEST_SUITE_END()
