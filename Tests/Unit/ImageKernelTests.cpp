// Tests the CPU's kernels for images at sizes that reach each of their blocks and edge cases, in float and double.
#include "Backends/Cpu/Convolutions/Algorithms.h"
#include "Backends/Cpu/CpuBackend.h"
#include "Backends/Reference/ReferenceBackend.h"
#include "CpuPaths.h"

#include <fmt/ranges.h>

using namespace lockstep;
using namespace support;

namespace
{
class RandomSizes
{
public:
    size_t operator()(size_t least, size_t most) { return least + m_generator() % (most - least + 1); }

private:
    std::mt19937_64 m_generator{7};
};

ir::Type ImagesOf(ir::Dims pixels, size_t channels)
{
    pixels.push_back(channels);
    return {DataType::Double, pixels, 0};
}

// Compares the CPU back end with the kernel that `judge` makes. The instruction is given in double.
void CheckKernel(const ir::Instruction& instruction, size_t rows,
                 const std::function<std::unique_ptr<Kernel>(const ir::Instruction&)>& judge)
{
    const std::array rowCounts{rows};
    const size_t size = instruction.outputs[0].Size(rowCounts);
    const auto operandsIn = [&](DataType element) {
        std::vector<NDArrayViewPtr> views;
        views.reserve(instruction.inputs.size());
        for (const ir::Type& type : instruction.inputs)
            views.push_back(ViewOf(element, {type.Size(rowCounts)}, RandomNumbers(type.Size(rowCounts), views.size())));
        return views;
    };
    const auto run = [&](Kernel& kernel, const std::vector<NDArrayViewPtr>& operands) {
        const auto result = std::make_shared<NDArrayView>(NAN, operands[0]->GetDataType(), NDShape{size}, Cpu);
        std::vector<void*> inputs(operands.size());
        std::ranges::transform(operands, inputs.begin(), [](const auto& view) { return WritableBytesOf(*view); });
        const std::array<void*, 1> outputs{WritableBytesOf(*result)};
        Workspace workspace;
        kernel.Run({inputs, outputs, rowCounts, &workspace});
        return NumbersOf(result);
    };
    const Numbers expected = run(*judge(instruction), operandsIn(DataType::Double));
    for (const DataType element : {DataType::Float, DataType::Double})
    {
        ir::Instruction typed = instruction;
        for (ir::Type& type : typed.inputs)
            type.element = element;
        typed.outputs[0].element = element;
        const std::vector<NDArrayViewPtr> operands = operandsIn(element);
        ForEachCpuPath([&] {
            BOOST_TEST(RelativeError(run(*CpuBackend().Prepare(typed), operands), expected) <=
                       (element == DataType::Float ? 1e-5 : 1e-12));
        });
    }
}

void CheckAgainstReference(const ir::Instruction& instruction, size_t rows)
{
    CheckKernel(instruction, rows, [](const ir::Instruction& same) { return ReferenceBackend().Prepare(same); });
}

struct LayerSizes
{
    ir::Dims image;
    ir::Dims taps;
    size_t channels;
    size_t maps;
    size_t images = 3;
    size_t stride = 1;
    bool pads = true;
    size_t dilation = 1;
    size_t groups = 1;

    ir::Window Window() const
    {
        ir::Window window;
        for (size_t axis = 0; axis < image.size(); ++axis)
        {
            const size_t reach = (taps[axis] - 1) * dilation;
            window.axes.push_back({image[axis], (image[axis] - 1 - (pads ? 0 : reach)) / stride + 1, taps[axis], stride,
                                   dilation, static_cast<ptrdiff_t>(pads ? reach / 2 : 0)});
        }
        return window;
    }

    std::string Name() const
    {
        return fmt::format("{} images of {} x {} under {} x {}, stride {}, padding {}, dilation {}, {} groups", images,
                           fmt::join(image, " x "), channels, fmt::join(taps, " x "), maps, stride, pads, dilation,
                           groups);
    }
};

LayerSizes RandomLayer(RandomSizes& draw)
{
    const size_t rank = draw(1, 3);
    LayerSizes layer{{},         {},         draw(1, 20),     draw(1, 36),
                     draw(1, 5), draw(1, 3), draw(0, 1) == 1, draw(0, 3) == 0 ? 2U : 1U};
    for (size_t axis = 0; axis < rank; ++axis)
    {
        layer.taps.push_back(draw(1, 6 - rank));
        layer.image.push_back(layer.taps.back() * layer.dilation + draw(0, 12 / rank));
    }
    return layer;
}

// The judge unrolls patches and calls OpenBLAS. That is much quicker than the reference back end, against which the
// operator table checks it.
void CheckConvolution(const LayerSizes& layer)
{
    const ir::Window window = layer.Window();
    for (size_t part = 0; part < 3; ++part)
    {
        BOOST_TEST_INFO_SCOPE(layer.Name() << ", part " << part);
        std::vector<ir::Type> types{ImagesOf(window.Each(&ir::WindowAxis::input), layer.channels),
                                    {DataType::Double, {layer.maps, layer.channels / layer.groups, window.Taps()}},
                                    ImagesOf(window.Each(&ir::WindowAxis::output), layer.maps)};
        const ir::Type result = types[part];
        types.erase(types.begin() + static_cast<ptrdiff_t>(part));
        ir::Convolution convolution;
        convolution.window = window;
        convolution.channels = layer.channels;
        convolution.maps = layer.maps;
        convolution.groups = layer.groups;
        convolution.computes = static_cast<ir::ConvolutionPart>(part);
        CheckKernel({convolution, types, {result}}, layer.images,
                    [&](const ir::Instruction& same) { return cpu::MakePatchConvolution(convolution, same); });
    }
}

void CheckDepthwise(LayerSizes layer)
{
    layer.groups = layer.maps = layer.channels;
    CheckConvolution(layer);
}

void CheckPooling(const LayerSizes& layer, ir::PoolKind kind)
{
    BOOST_TEST_INFO_SCOPE(layer.Name() << ", kind " << static_cast<int>(kind));
    const ir::Pool pool{kind, layer.Window()};
    const ir::Type image = ImagesOf(layer.image, layer.channels);
    const ir::Type result = ImagesOf(pool.window.Each(&ir::WindowAxis::output), layer.channels);
    CheckAgainstReference({pool, {image}, {result}}, layer.images);
    CheckAgainstReference({ir::PoolGradient{pool}, {image, result}, {image}}, layer.images);
}
} // namespace

BOOST_AUTO_TEST_SUITE(ImageKernelTests)

BOOST_AUTO_TEST_CASE(ConvolutionsByWinogradsMethod)
{
    CheckConvolution({{16, 16}, {3, 3}, 16, 16, 9});
    CheckConvolution({{7, 13}, {3, 3}, 17, 35});
    CheckConvolution({{11, 8}, {3, 3}, 40, 19, 3, 1, false});
    CheckConvolution({{6, 6}, {3, 3}, 70, 66, 26});
    CheckConvolution({{9, 6}, {3, 3}, 32, 16, 1});
    CheckConvolution({{6, 7}, {3, 3}, 100, 131, 1}); // The threads divide the channels.
    CheckConvolution({{9, 14}, {5, 5}, 19, 33});
    CheckConvolution({{11, 10}, {5, 5}, 16, 16, 2, 1, false});
}

BOOST_AUTO_TEST_CASE(ConvolutionsOfRandomGeometry)
{
    RandomSizes draw;
    for (int round = 0; round < 40; ++round)
        CheckConvolution(RandomLayer(draw));
    CheckConvolution({{5, 5}, {3, 3}, 130, 200, 3, 2});
    CheckConvolution({{41, 37}, {7, 7}, 3, 20, 2, 2});
    CheckConvolution({{600}, {5}, 2, 3});
}

BOOST_AUTO_TEST_CASE(PointwiseConvolutions)
{
    CheckConvolution({{19, 21}, {1, 1}, 35, 70});
    CheckConvolution({{3, 3}, {1, 1}, 270, 150});
    CheckConvolution({{30, 30}, {1, 1}, 16, 1});
}

BOOST_AUTO_TEST_CASE(DepthwiseConvolutions)
{
    RandomSizes draw;
    for (int round = 0; round < 20; ++round)
    {
        LayerSizes layer = RandomLayer(draw);
        layer.channels = layer.maps;
        CheckDepthwise(layer);
    }
    CheckDepthwise({{23, 19}, {3, 3}, 37, 0});
    CheckDepthwise({{24, 19}, {3, 3}, 32, 0, 2, 2});
    CheckDepthwise({{21, 20, 45}, {1, 1, 5}, 1, 0, 2}); // This is the sum of a local response normalization.
}

BOOST_AUTO_TEST_CASE(PoolingsOfRandomGeometry)
{
    RandomSizes draw;
    for (int round = 0; round < 18; ++round)
    {
        LayerSizes layer = RandomLayer(draw);
        layer.dilation = 1;
        CheckPooling(layer, static_cast<ir::PoolKind>(round % 3));
    }
    CheckPooling({{9, 141}, {3, 3}, 21, 0, 1, 2}, ir::PoolKind::Max); // The threads divide one image.
}

BOOST_AUTO_TEST_CASE(TransposesInEveryOrder)
{
    const ir::Type source{DataType::Double, {3, 70, 1, 67}, 0};
    for (std::vector<size_t> order{0, 1, 2, 3}; std::ranges::next_permutation(order).found;)
    {
        BOOST_TEST_INFO_SCOPE(fmt::format("order {}", fmt::join(order, " ")));
        ir::Dims dims(order.size());
        std::ranges::transform(order, dims.begin(), [&](size_t axis) { return source.dims[axis]; });
        if (order[2] == 2 || order[0] == 2)
            CheckAgainstReference({ir::Transpose{order}, {source}, {source.WithDims(dims)}}, 2);
    }
}

BOOST_AUTO_TEST_SUITE_END()
