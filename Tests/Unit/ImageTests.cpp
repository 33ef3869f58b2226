// What the operator table and the conformance probes leave out: open dimensions, stored attributes, refusals, and
// batch normalization where CNTK has no recorded numbers.
#include "Execution/Lowering/Lowering.h"
#include "Support.h"

using namespace support;

namespace
{
using Flags = std::vector<bool>;
using Margins = std::vector<size_t>;
using enum PoolingType;

constexpr size_t Free = NDShape::FreeDimension;
constexpr size_t Inferred = NDShape::InferredDimension;
const Flags Padded{true, true, false};
const Flags Unpadded{false};

Variable Image(const NDShape& shape)
{
    return InputVariable(shape, DataType::Double);
}

Parameter Weights(const NDShape& shape)
{
    return Parameter(ViewOf(DataType::Double, shape, RandomNumbers(shape.TotalSize(), shape.TotalSize())));
}

Constant Fixed(const NDShape& shape, const Numbers& numbers)
{
    return Constant(ViewOf(DataType::Double, shape, numbers));
}

NDShape ShapeOf(const FunctionPtr& function)
{
    return function->Output().Shape();
}

Numbers ValueOf(const FunctionPtr& function, const Feed& feed = {})
{
    return NumbersOf(Evaluate(function, feed)->Data());
}

Numbers Counting(size_t count)
{
    Numbers numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0.0);
    return numbers;
}

struct BatchNorm
{
    BatchNorm(const NDShape& shape, DataType type, double seen)
        : scale(shape, type, 1.0, Cpu), bias(shape, type, 0.0, Cpu), mean(shape, type, 1.0, Cpu),
          variance(shape, type, 4.0, Cpu), count({}, type, seen, Cpu)
    {
    }

    FunctionPtr operator()(const Variable& x, bool isSpatial, double memory = 0, double blend = 0) const
    {
        return BatchNormalization(x, scale, bias, mean, variance, count, isSpatial, memory, blend, 0);
    }

    Numbers Statistics() const
    {
        return {NumbersOf(mean.Value())[0], NumbersOf(variance.Value())[0], NumbersOf(count.Value())[0]};
    }

    Parameter scale;
    Parameter bias;
    Constant mean;
    Constant variance;
    Constant count;
};

Numbers ValueInTraining(const FunctionPtr& function, const Feed& feed)
{
    Feed outputs{{function->Output(), nullptr}};
    function->Forward(feed, outputs, Cpu, {function->Output()});
    return NumbersOf(outputs.begin()->second->Data());
}
} // namespace

BOOST_AUTO_TEST_SUITE(ImageTests)

BOOST_AUTO_TEST_CASE(FreeDimensionsGiveWhatFixedOnesDo)
{
    using Build = FunctionPtr (*)(const Variable&);
    const std::vector<std::pair<Build, NDShape>> cases{
        {[](const Variable& x) { return Convolution(Weights({3, 3, 4, 2}), x, {2, 2, 4}); }, {Free, Free, 2}},
        {[](const Variable& x) { return ConvolutionTranspose(Weights({3, 2, 3, 4}), x, {2}); }, {Free, Free, 3}},
        {[](const Variable& x) { return Pooling(x, Max, {3, 3}, {2}, Padded); }, {Free, Free, 4}},
        {[](const Variable& x) { return Pooling(x, Average, NDShape::Unknown()); }, {1, 1, 4}},
        {[](const Variable& x) { return Unpooling(Pooling(x, Max, {2, 2}), x, Max, {2, 2}); }, {Free, Free, 4}},
        {[](const Variable& x) { return ROIPooling(x, Fixed({4, 1}, {0, 1, 9, 9}), Max, {2, 3}, 1); }, {2, 3, 4, 1}},
        {[](const Variable& x) { return Crop(x, Pooling(x, Max, {3, 3})); }, {Free, Free, 4}},
        {[](const Variable& x) { return BatchNorm({Inferred}, DataType::Double, 1)(x, true); }, {Free, Free, 4}},
        {[](const Variable& x) { return LocalResponseNormalization(x, 1, 1, 1, 0.5); }, {Free, Free, 4}},
        {[](const Variable& x) { return DepthToSpace(x, 2); }, {Free, Free, 1}},
        {[](const Variable& x) { return SpaceToDepth(x, 2); }, {Free, Free, 16}},
    };
    for (size_t i = 0; i < cases.size(); ++i)
    {
        const auto& [build, expected] = cases[i];
        const Variable open = Image({Free, Free, 4});
        const FunctionPtr function = build(open);
        BOOST_TEST((ShapeOf(function) == expected), "case " << i << " has another shape");
        for (const NDShape& shape : {NDShape{4, 6, 4}, NDShape{8, 4, 4}})
        {
            const Variable fixed = Image(shape);
            const ValuePtr data = BatchOf(fixed, RandomNumbers(2 * shape.TotalSize(), i));
            BOOST_TEST((ValueOf(function, {{open, data}}) == ValueOf(build(fixed), {{fixed, data}})), "case " << i);
        }
    }
}

BOOST_AUTO_TEST_CASE(KernelsAndStatisticsAreInferred)
{
    const Variable x = Image({5, 4, 6});
    const Parameter grouped({3, 3, Inferred, 4}, 1.0);
    Convolution(grouped, x, {1}, {true}, Padded, {1}, 1, 2);
    BOOST_TEST((grouped.Shape() == NDShape{3, 3, 3, 4}));
    const Parameter transposed({3, 3, 2, Inferred}, 1.0);
    BOOST_TEST((ShapeOf(ConvolutionTranspose(transposed, x, {2})) == NDShape{9, 7, 2}));
    BOOST_TEST((transposed.Shape() == NDShape{3, 3, 2, 6}));
    const BatchNorm layer({Inferred}, DataType::Double, 0);
    layer(x, false);
    BOOST_TEST((layer.variance.Shape() == NDShape{120}));
}

BOOST_AUTO_TEST_CASE(AConvolutionStoresOnlyPaddingThatCntkCanRun)
{
    const auto padsChannels = [](const NDShape& strides) {
        const FunctionPtr maps = Convolution(Weights({3, 3, 3, 2}), Image({4, 4, 3}), strides);
        return maps->RootFunction()
            ->Attributes()[L"autoPadding"]
            .Value<std::vector<DictionaryValue>>()[2]
            .Value<bool>();
    };
    BOOST_TEST(!padsChannels({1}));
    BOOST_TEST(padsChannels({1, 1, 3}));
}

BOOST_AUTO_TEST_CASE(ConvolutionsInOtherFormsAgree)
{
    const Variable flat = Weights({5, 4});
    const Variable image = Reshape(flat, {5, 4, 1});
    const Variable kernel = Weights({3, 3, 2});
    const Variable full = Reshape(kernel, {3, 3, 1, 2});
    const Numbers expected = ValueOf(Convolution(full, image));
    BOOST_TEST((ValueOf(Convolution(kernel, flat, {1}, {true}, {true}, {1}, 0)) == expected));
    BOOST_TEST((ValueOf(Convolution(Alias(kernel), flat, {1}, {true}, {true}, {1}, 0)) == expected));
    BOOST_TEST((ValueOf(Convolution(Reshape(kernel, {3, 3, 1, 1, 1, 2}), image)) == expected));
    BOOST_TEST((ValueOf(Convolution(full, image, {1}, {true, true, false})) == expected));
    BOOST_TEST((ValueOf(Internal::Convolution(full, image, {1}, {true}, Margins{1}, Margins{1}, {1}, false, {0}, 1,
                                              0)) == expected));
    BOOST_TEST((ValueOf(ConvolutionTranspose(kernel, flat, {2}, {true}, Unpadded, {0}, {1}, 0)) ==
                ValueOf(ConvolutionTranspose(Reshape(kernel, {3, 3, 2, 1}), image, {2}, {true}, Unpadded))));
}

BOOST_AUTO_TEST_CASE(OverlappingWindowsUnpoolOneValueToAPixel)
{
    BOOST_TEST(
        (ValueOf(Unpooling(Fixed({3, 1}, {7, 8, 9}), Fixed({4, 1}, {1, 5, 2, 3}), Max, {2})) == Numbers{0, 8, 0, 9}));
}

BOOST_AUTO_TEST_CASE(WildRegionsStayWithinTheImage)
{
    const Constant regions = Fixed({4, 3}, {-1e30, -HUGE_VAL, HUGE_VAL, 1e30, NAN, NAN, NAN, NAN, 1e30, 0, 1e30, 0});
    BOOST_TEST((ValueOf(ROIPooling(Fixed({2, 2, 1}, {1, 2, 3, 4}), regions, Max, {1, 1}, 1)) == Numbers{4, 1, 0}));
}

BOOST_AUTO_TEST_CASE(ACropFindsItsOffsetsThroughPoolingAndUpsampling)
{
    const Variable x = Image({8, 8, 1});
    const Variable other = Image({8, 8, 1});
    const Feed feed{{x, BatchOf(x, Counting(64))}, {other, BatchOf(other, Counting(64))}};
    const Variable small = ReLU(Pooling(x, Average, {2, 2}, {2}));
    const Variable large = ConvolutionTranspose(Weights({5, 3, 2, 1}), small, {2}, {true}, Unpadded);
    const Numbers expected = ValueOf(Crop(large, x, 2, 1), feed);
    BOOST_TEST((ValueOf(Crop(large, x), feed) == expected));
    BOOST_TEST((ValueOf(Crop(large, Tanh(other), x, other), feed) == expected));
    BOOST_TEST(Throws("not computed from one image", [&] { ValueOf(Crop(large, other), feed); }));
    BOOST_TEST(Throws("one pixel of the referent spans 2", [&] { ValueOf(Crop(large, small), feed); }));
}

BOOST_AUTO_TEST_CASE(BatchNormBlendsInTheUpdatedStatistics)
{
    const Variable x = Image({1});
    const Feed feed{{x, BatchOf(x, {2, 8})}};
    const BatchNorm layer({1}, DataType::Double, 6);
    const Numbers actual = ValueInTraining(layer(x, false, -1, 6), feed);
    BOOST_TEST((layer.Statistics() == Numbers{2, 7.5, 8}));
    const double mean = 0.75 * 2 + 0.25 * 5;
    const double factor = 0.75 / std::sqrt(7.5) + 0.25 / 3;
    BOOST_TEST(RelativeError(actual, {(2 - mean) * factor, (8 - mean) * factor}) < 1e-12);

    const BatchNorm frozen({1}, DataType::Double, 6);
    BOOST_TEST((ValueInTraining(frozen(x, false, HUGE_VAL, HUGE_VAL), feed) == Numbers{0.5, 3.5}));
    BOOST_TEST((frozen.Statistics() == Numbers{1, 4, 6}));
}

BOOST_AUTO_TEST_CASE(ASharedBatchNormCountsEveryUse)
{
    const Variable x = Image({1});
    const BatchNorm layer({1}, DataType::Double, 0);
    ValueInTraining(layer(x, false, -1) + layer(x + x, false, -1), {{x, BatchOf(x, {2, 4})}});
    BOOST_TEST((layer.Statistics() == Numbers{4.5, 5, 4}));
}

BOOST_AUTO_TEST_CASE(BatchNormKeepsItsDigits)
{
    const Variable x = InputVariable({50, 50, 1}, DataType::Float);
    Numbers farFromZero(10000, 1e6 - 0.25);
    std::fill_n(farFromZero.begin(), 5000, 1e6 + 0.25);
    const BatchNorm layer({1}, DataType::Float, 0);
    const Numbers actual = ValueInTraining(layer(x, true), {{x, BatchOf(x, farFromZero)}});
    BOOST_TEST(RelativeError({actual.front(), actual.back()}, {1, -1}) < 1e-6);

    const BatchNorm slow({1}, DataType::Float, 1);
    ValueInTraining(slow(x, true, 4e9), {{x, BatchOf(x, farFromZero)}});
    BOOST_TEST(std::abs(slow.Statistics()[0] - 1.001) < 1e-6);
}

BOOST_AUTO_TEST_CASE(AResidualNetworkMakesFewPassesOverItsImages)
{
    using namespace lockstep;
    const auto passes = [](size_t blocks) {
        const auto layer = [](const Variable& x) {
            return BatchNorm({4}, DataType::Double, 0)(Convolution(Weights({3, 3, 4, 4}), x), true, 100);
        };
        Variable x = ReLU(layer(Image({6, 6, 4})));
        for (size_t block = 0; block < blocks; ++block)
            x = ReLU(layer(ReLU(layer(x))) + x);
        const FunctionPtr loss = Pooling(x, Average, {6, 6});
        const std::vector<Parameter> parameters = loss->Parameters();
        const Executable executable =
            CompileRequest({Request::Mode::Training, {loss}, {}, {}, {parameters.begin(), parameters.end()}});

        // The numbers of transposes, of fused passes over images, and of images that those passes write.
        std::array<size_t, 3> counts{};
        const auto isImage = [](const ir::Type& type) { return type.HasRows() && type.RowSize() == 144; };
        for (const compiler::Step& step : executable.plan.steps)
        {
            counts[0] += std::holds_alternative<ir::Transpose>(step.instruction.operation) ? 1 : 0;
            if (const auto* fused = std::get_if<ir::Fused>(&step.instruction.operation); fused && isImage(fused->space))
            {
                ++counts[1];
                counts[2] += static_cast<size_t>(std::ranges::count_if(step.instruction.outputs, isImage));
            }
        }
        return counts;
    };
    const std::array<size_t, 3> one = passes(1);
    const std::array<size_t, 3> two = passes(2);
    BOOST_TEST(two[0] == 1U);
    BOOST_TEST(two[1] - one[1] == 2 * 5U);
    BOOST_TEST(two[2] - one[2] == 2 * 3U);
}

BOOST_AUTO_TEST_CASE(BadCallsAreRefused)
{
    const Variable x = Image({4, 4, 2});
    const Variable kernel = Weights({3, 3, 2, 2});
    const Variable regions = Image({4, 2});
    const Variable pair = Weights({2});
    const Variable count = Weights({});
    const std::vector<std::pair<const char*, std::function<void()>>> calls{
        {"must have the operand's axes", [&] { Convolution(Weights({3, 3}), x); }},
        {"cannot have dynamic axes", [&] { Convolution(Image({3, 3, 2, 2}), x); }},
        {"there cannot be 0 groups", [&] { Convolution(kernel, x, {1}, {true}, Padded, {1}, 1, 0); }},
        {"2 groups need", [&] { Convolution(kernel, x, {1}, {true}, Padded, {1}, 1, 2); }},
        {"no channels to put in 2 groups", [&] { Convolution(kernel, x, {1}, {true}, Padded, {1}, 0, 2); }},
        {"has weights for only one", [&] { Convolution(kernel, x, {1}, {false}); }},
        {"dilation cannot be", [&] { Convolution(kernel, x, {1}, {true}, Padded, {size_t{1} << 40}); }},
        {"at most 3 axes", [&] { Convolution(Weights({1, 1, 1, 1, 1, 1}), Image({2, 2, 2, 2, 1})); }},
        {"expects 3 channels, but the operand has 2", [&] { ConvolutionTranspose(Weights({3, 3, 2, 3}), x); }},
        {"convolves to [5 x 4 x 2]", [&] { ConvolutionTranspose(kernel, x, {2}, {true}, Padded, {9, 8, 2}); }},
        {"padding leaves nothing",
         [&] { ConvolutionTranspose(kernel, x, {1}, {true}, Margins{3}, Margins{3}, {0}, {1}, 0); }},
        {"no pooling type 7", [&] { Pooling(x, static_cast<PoolingType>(7), {2, 2}); }},
        {"have no average", [&] { Pooling(x, Average, {2, 2}, {1}, Margins{2}, Margins{0}); }},
        {"every window would cover nothing", [&] { Pooling(x, Max, {1, 1}, {9}, Margins{1}, Margins{0}); }},
        {"only a pooling of the type Max", [&] { Unpooling(x, x, Average, {1, 1}); }},
        {"pools to [3 x 3 x 2]", [&] { Unpooling(x, x, Max, {2, 2}); }},
        {"with the type Max", [&] { ROIPooling(x, regions, Average, {2, 2}, 1); }},
        {"4 x their number", [&] { ROIPooling(x, Image({5, 2}), Max, {2, 2}, 1); }},
        {"larger than the image", [&] { ROIPooling(x, regions, Max, {5, 2}, 1); }},
        {"must be a finite number", [&] { ROIPooling(x, regions, Max, {2, 2}, NAN); }},
        {"too few to keep 4 from the offset", [&] { Crop(x, x, SIZE_MAX, 0); }},
        {"the same number of axes", [&] { Crop(x, regions, 0, 0); }},
        {"do not fill blocks", [&] { DepthToSpace(x, 2); }},
        {"block size cannot be 0", [&] { SpaceToDepth(x, 0); }},
        {"cannot be cut into blocks", [&] { SpaceToDepth(x, 3); }},
        {"must be width x height x channels", [&] { LocalResponseNormalization(regions, 1, 1, 1, 1); }},
        {"needs one for each channel", [&] { ImageScaler(x, 1, {1, 2, 3}); }},
        {"cannot be negative", [&] { MeanVarianceNormalization(x, -1.0); }},
        {"needs 32: one for each element", [&] { BatchNormalization(x, pair, pair, pair, pair, count, false); }},
        {"bias must have the shape", [&] { BatchNormalization(x, pair, count, pair, pair, count, true); }},
        {"count must be a scalar", [&] { BatchNormalization(x, pair, pair, pair, pair, pair, true); }},
        {"mean cannot have dynamic", [&] { BatchNormalization(x, pair, pair, Image({2}), pair, count, true); }},
        {"may be negative", [&] { BatchNormalization(x, pair, pair, pair, pair, count, true, 0, -1); }},
    };
    for (const auto& [message, call] : calls)
        BOOST_TEST(Throws<std::invalid_argument>(message, call), message);
}

BOOST_AUTO_TEST_SUITE_END()
