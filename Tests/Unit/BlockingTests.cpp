// Tests the CPU's float kernels at sizes that reach each of their blocks and edge cases. The expected values come from
// the double kernels, which are different code that the operator table checks against the reference back end.
#include "Backends/Cpu/CpuBackend.h"
#include "Cells.h"
#include "CpuPaths.h"
#include "Harness.h"

#include <fmt/format.h>

using namespace lockstep;
using namespace support;

namespace
{
void CheckAgainst(const Backend& judge, const std::string& name, const std::function<FunctionPtr(Leaves&)>& build)
{
    const OperatorCase test{name.c_str(), build};
    const std::vector<Numbers> expected = Harness(test, DataType::Double, judge, false).Results();
    ForEachCpuPath([&] {
        const std::vector<Numbers> actual = Harness(test, DataType::Float, CpuBackend(), true).Results();
        for (size_t i = 0; i < expected.size(); ++i)
            BOOST_TEST(RelativeError(actual[i], expected[i]) <= 1e-5,
                       name << ": result " << i << " is off by " << RelativeError(actual[i], expected[i]));
    });
}

void CheckProduct(size_t samples, size_t outputs, size_t inputs, bool transposes)
{
    CheckAgainst(CpuBackend(), fmt::format("{} x {} x {} {}", samples, outputs, inputs, transposes), [=](Leaves& in) {
        const Variable weights = in.Weights(transposes ? NDShape{inputs, outputs} : NDShape{outputs, inputs});
        const Variable x = in.Input({inputs}, samples);
        return transposes ? TransposeTimes(weights, x) : Times(weights, x);
    });
}

struct Geometry
{
    NDShape image;
    NDShape window;
    size_t channels;
    size_t maps;
    size_t stride = 1;
    bool pads = true;
    size_t dilation = 1;
    size_t images = 3;
};

void CheckConvolution(const Geometry& g)
{
    const std::string name =
        fmt::format("{} images of {} x {} under {} x {} x {}, stride {}, padding {}, dilation {}", g.images,
                    fmt::join(g.image.Dimensions(), " x "), g.channels, fmt::join(g.window.Dimensions(), " x "),
                    g.channels, g.maps, g.stride, g.pads, g.dilation);
    CheckAgainst(CpuBackend(), name, [&](Leaves& in) {
        const size_t rank = g.image.Rank();
        std::vector<bool> padding(rank, g.pads);
        padding.push_back(false);
        const Variable kernel = in.Weights(g.window.AppendShape({g.channels, g.maps}));
        return Convolution(kernel, in.Input(g.image.AppendShape({g.channels}), g.images),
                           NDShape(rank, g.stride).AppendShape({g.channels}), {true}, padding,
                           NDShape(rank, g.dilation).AppendShape({1}));
    });
}

class Draws
{
public:
    size_t operator()(size_t least, size_t most) { return least + m_generator() % (most - least + 1); }

private:
    std::mt19937_64 m_generator{7};
};
} // namespace

BOOST_AUTO_TEST_SUITE(BlockingTests)

BOOST_AUTO_TEST_CASE(ProductsOfEveryOrderOfLoops)
{
    for (const bool transposes : {false, true})
    {
        CheckProduct(32, 1024, 200, transposes); // These rows map to the same cache sets.
        CheckProduct(128, 520, 300, transposes);
        CheckProduct(256, 30, 1100, transposes);
        CheckProduct(601, 10, 530, transposes);
        CheckProduct(270, 290, 7, transposes);
        CheckProduct(1, 700, 130, transposes);
    }
}

BOOST_AUTO_TEST_CASE(ProductsOfRandomSizes)
{
    Draws draw;
    for (int round = 0; round < 40; ++round)
    {
        const std::array sizes{draw(1, 40), draw(1, 140), draw(1, 110)};
        CheckProduct(sizes[0], sizes[1], sizes[2], round % 2 == 0);
    }
}

BOOST_AUTO_TEST_CASE(ConvolutionsByWinogradsMethod)
{
    CheckConvolution({{16, 16}, {3, 3}, 16, 16, 1, true, 1, 9});
    CheckConvolution({{7, 13}, {3, 3}, 17, 35});
    CheckConvolution({{11, 8}, {3, 3}, 40, 19, 1, false});
    CheckConvolution({{6, 6}, {3, 3}, 70, 66, 1, true, 1, 26});
    CheckConvolution({{9, 6}, {3, 3}, 32, 16, 1, true, 1, 1});
}

BOOST_AUTO_TEST_CASE(ConvolutionsOfRandomGeometry)
{
    Draws draw;
    for (int round = 0; round < 40; ++round)
    {
        const size_t rank = draw(1, 3);
        Geometry g{NDShape(rank), NDShape(rank), draw(1, 20), draw(1, 36), draw(1, 3), draw(0, 1) == 1};
        g.dilation = draw(0, 3) == 0 ? 2 : 1;
        g.images = draw(1, 5);
        for (size_t axis = 0; axis < rank; ++axis)
        {
            g.window[axis] = draw(1, 6 - rank);
            g.image[axis] = g.window[axis] * g.dilation + draw(0, 12 / rank);
        }
        CheckConvolution(g);
    }
    CheckConvolution({{5, 5}, {3, 3}, 130, 20, 2});
    CheckConvolution({{600}, {5}, 2, 3});
}

BOOST_AUTO_TEST_CASE(RecurrencesWithWideGates)
{
    for (const size_t width : {64, 75, 270})
        CheckAgainst(ReferenceBackend(), fmt::format("an LSTM of {}", width), [=](Leaves& in) {
            const auto weights = [&](const NDShape& shape) {
                return ElementTimes(in.Weights(shape), Constant::Scalar(0.125));
            };
            return Lstm(weights, width, in.Ragged({3}, {4, 1, 3, 2, 4, 4, 2}), Past, 0);
        });
}

BOOST_AUTO_TEST_CASE(SlicesAndSplicesInOnePass)
{
    for (const int width : {3, 64, 200, 700})
        CheckAgainst(ReferenceBackend(), fmt::format("strips of {}", width), [=](Leaves& in) {
            const Variable x = in.Input({static_cast<size_t>(3 * width + 1), 2}, 9);
            const Variable scale = in.Weights({static_cast<size_t>(2 * width)});
            const auto part = [&](const Variable& of, int first) {
                return Slice(of, {Axis(0)}, {first}, {first + width});
            };
            const Variable gated = ElementTimes(Sigmoid(part(x, 1)), part(x, width)) + part(scale, width);
            return Splice({Tanh(gated), ElementTimes(gated, part(x, 2 * width + 1)), part(x, 0)}, Axis(0));
        });
}

BOOST_AUTO_TEST_SUITE_END()
