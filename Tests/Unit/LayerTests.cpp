// The layers, against the same arithmetic written out with operators or with plain loops.
#include "Support.h"

#include <Lockstep/Layers.h>

using namespace support;
using namespace CNTK::Layers;

namespace
{
Variable Named(const FunctionPtr& function, const std::wstring& name)
{
    for (const Variable& input : function->Inputs())
        if (input.Name() == name)
            return input;
    throw std::logic_error("the function has no such input");
}

Numbers ValueOf(const FunctionPtr& function, const std::wstring& name)
{
    return NumbersOf(Named(function, name).GetValue());
}

Numbers Drawn(const NDShape& shape, const ParameterInitializer& init)
{
    return NumbersOf(Parameter(shape, DataType::Double, init, Cpu).Value());
}

Numbers Output(const FunctionPtr& function, const Variable& x, const Numbers& numbers)
{
    return NumbersOf(Evaluate(function, {{x, Value::CreateSequence(x.Shape(), numbers, Cpu)}})->Data());
}

double Logistic(double x)
{
    return 1 / (1 + std::exp(-x));
}
} // namespace

BOOST_AUTO_TEST_SUITE(LayerTests)

BOOST_AUTO_TEST_CASE(DenseTakesItsShapeAndTypeFromTheFirstInputAndSharesItsWeights)
{
    const Variable x = InputVariable({2, 3}, DataType::Double);
    const Layer dense = Dense(4, {.activation = Tanh, .initBias = 0.5, .seed = 7, .name = L"hidden"});
    const FunctionPtr y = dense(x, L"y");
    BOOST_TEST((y->Output().Name() == L"y"));
    BOOST_TEST(ValueOf(y, L"hidden.W") == Drawn({4, 2, 3}, GlorotUniformInitializer(1, 1, 0, 7)));
    const FunctionPtr byHand = Tanh(Times(Named(y, L"hidden.W"), x) + Constant::Scalar(0.5));
    BOOST_TEST(RelativeError(Output(y, x, RandomNumbers(12, 1)), Output(byHand, x, RandomNumbers(12, 1))) < 1e-12);
    BOOST_TEST(Plus(y, Layer(dense)(-x))->Parameters().size() == 2);
    BOOST_TEST(Plus(y, Dense(4)(x))->Parameters().size() == 4);

    BOOST_TEST((Linear({4, 5}, {.mapRank = 1})(x)->Output().Shape() == NDShape{4, 5, 3}));
    BOOST_TEST((Linear(4, {.inputRank = 1})(x)->Output().Shape() == NDShape{4, 3}));
    BOOST_TEST(Linear(4, {.bias = false})(x)->Parameters().size() == 1);
    BOOST_TEST(Throws("not both", [] { Linear(4, {.inputRank = 1, .mapRank = 1}); }));
    BOOST_TEST(Throws("at least 1", [] { Dense(0); }));
}

BOOST_AUTO_TEST_CASE(WindowsLeaveTheChannelsAlone)
{
    const Variable x = InputVariable({9, 7, 3}, DataType::Double);
    const auto shape = [&](const Layer& layer) { return layer(x)->Output().Shape().Dimensions(); };
    using Sizes = std::vector<size_t>;
    BOOST_TEST(shape(Convolution(5, {3, 3})) == (Sizes{7, 5, 5}));
    BOOST_TEST(shape(Convolution(5, {3, 3}, {.stride = 2, .pad = true})) == (Sizes{5, 4, 5}));
    BOOST_TEST(shape(Convolution(5, {3, 3}, {.stride = {2, 1}, .pad = {false, true}})) == (Sizes{4, 7, 5}));
    BOOST_TEST(shape(Convolution(5, {3, 3}, {.lowerPad = 1, .dilation = 2})) == (Sizes{6, 4, 5}));
    BOOST_TEST(shape(ConvolutionTranspose(2, {3, 3}, {.stride = 2})) == (Sizes{19, 15, 2}));
    BOOST_TEST(shape(ConvolutionTranspose(2, {3, 3}, {.stride = 2, .pad = true, .outputShape = {18, 14, 2}})) ==
               (Sizes{18, 14, 2}));
    BOOST_TEST(shape(MaxPooling({2, 2})) == (Sizes{8, 6, 3}));
    BOOST_TEST(shape(MaxPooling({2, 2}, {.stride = 2, .ceilOutDim = true})) == (Sizes{5, 4, 3}));
    BOOST_TEST(shape(AveragePooling({3, 3}, {.stride = 2, .lowerPad = 1, .upperPad = 1})) == (Sizes{5, 4, 3}));
    BOOST_TEST(shape(AveragePooling(NDShape::Unknown())) == (Sizes{1, 1, 3}));
    BOOST_TEST(Throws("one axis", [] { MaxPooling({3, 3}, {.pad = {true, false}, .lowerPad = 1}); }));

    BOOST_TEST(ValueOf(Convolution(5, {3, 2}, {.init = HeNormalInitializer(), .seed = 3})(x), L"W") ==
               Drawn({3, 2, 3, 5}, HeNormalInitializer(1, -1, 2, 3)));
    BOOST_TEST(ValueOf(ConvolutionTranspose(5, {3, 2}, {.seed = 3})(x), L"W") ==
               Drawn({3, 2, 5, 3}, GlorotUniformInitializer(0.001, 1, 0, 3)));
}

BOOST_AUTO_TEST_CASE(NormalizationsAndCompositions)
{
    const Variable x = InputVariable({2}, DataType::Double);
    const auto near = [&](const Layer& layer, const Numbers& expected) {
        return RelativeError(Output(layer(x), x, {1, 5}), expected) < 1e-7;
    };
    BOOST_TEST(near(LayerNormalization({.initScale = 2, .initBias = 1}), {-1, 3}));
    BOOST_TEST(near(Stabilizer(), {1, 5}));
    BOOST_TEST(near(Sequential({Dropout(0.5), Layer(), Negate}), {-1, -5}));
    const auto adder = [](size_t i) -> Layer {
        return [i](const Variable& v) { return v + v + Constant::Scalar(static_cast<double>(i)); };
    };
    BOOST_TEST(near(LayerStack(2, adder), {5, 21}));

    const FunctionPtr normalized = BatchNormalization({.spatial = true})(InputVariable({4, 4, 3}, DataType::Float));
    BOOST_TEST((Named(normalized, L"scale").Shape() == NDShape{3}));
    BOOST_TEST(normalized->Parameters().size() == 2);
    BOOST_TEST(normalized->RootFunction()->Attributes()[L"normalizationTimeConstant"].Value<double>() == 5000);
}

BOOST_AUTO_TEST_CASE(AnLstmHasBrainScriptsGatesAndInitialState)
{
    const Variable x = InputVariable({1}, DataType::Double);
    const FunctionPtr y = LSTM(1, {.usePeepholes = true, .seeds = {1, 2, 3, 4, 5}})(x);
    const Numbers w = ValueOf(y, L"W");
    const Numbers u = ValueOf(y, L"H");
    BOOST_TEST(u == Drawn({4, 1}, GlorotUniformInitializer(1, 1, 0, 2)));
    BOOST_TEST(ValueOf(y, L"Co") == Drawn({1}, GlorotUniformInitializer(1, 1, 0, 3)));
    const Numbers steps{0.5, -1, 2};
    Numbers expected;
    double h = 0.1;
    double c = 0.1;
    for (const double step : steps)
    {
        const auto gate = [&](size_t i) { return w[i] * step + u[i] * h; };
        c = Logistic(gate(2) + ValueOf(y, L"Cf")[0] * c) * c +
            Logistic(gate(0) + ValueOf(y, L"Ci")[0] * c) * std::tanh(gate(1));
        expected.push_back(h = Logistic(gate(3) + ValueOf(y, L"Co")[0] * c) * std::tanh(c));
    }
    BOOST_TEST(RelativeError(Output(y, x, steps), expected) < 1e-12);

    const FunctionPtr backwards = LSTM(1, {.goBackwards = true, .usePeepholes = true, .seeds = {1, 2, 3, 4, 5}})(x);
    BOOST_TEST(RelativeError(Output(backwards, x, {2, -1, 0.5}), {expected.rbegin(), expected.rend()}) < 1e-12);

    const FunctionPtr all = LSTM(2, {.cellSize = 3, .enableSelfStabilization = true, .trainInitialState = true})(x);
    BOOST_TEST(Output(all, x, steps).size() == 6);
    BOOST_TEST(all->Parameters().size() == 8); // Wmr, W, H, B, two stabilizers and two initial states
    BOOST_TEST(Throws("takes 2 seeds", [] { LSTM(2, {.seeds = {1}}); }));
}

BOOST_AUTO_TEST_CASE(AGruResetsBeforeItsProduct)
{
    const Variable x = InputVariable({1}, DataType::Double);
    const FunctionPtr y = GRU(1)(x);
    const Numbers w = ValueOf(y, L"W");
    const Numbers u = ValueOf(y, L"H");
    const Numbers steps{0.5, -1, 2};
    Numbers expected;
    double h = 0.1;
    for (const double step : steps)
    {
        const double update = Logistic(w[0] * step + u[0] * h);
        const double candidate = std::tanh(w[2] * step + ValueOf(y, L"Hc")[0] * h * Logistic(w[1] * step + u[1] * h));
        expected.push_back(h = (1 - update) * candidate + update * h);
    }
    BOOST_TEST(RelativeError(Output(y, x, steps), expected) < 1e-12);
}

BOOST_AUTO_TEST_SUITE_END()
