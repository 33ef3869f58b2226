// The kernels for max pooling over regions of interest, and for its gradient.
#include "Backends/Gpu/Kernels.h"

#include <fmt/core.h>

#include <bit>

namespace lockstep::gpu
{
namespace
{
// The number of regions and the scale are arguments, so that changing them needs no new kernel.
constexpr const char* Bins = R"(
inline long long PixelOf(const Arguments& arguments, T coordinate)
{
    const double scaled = coordinate * arguments.Real(2);
    const double within = scaled > Farthest ? Farthest : scaled < -Farthest ? -Farthest : scaled == scaled ? scaled : 0;
    return static_cast<long long>(within + (within < 0 ? -0.5 : 0.5));
}

// A region along one axis.
struct Span
{
    long long first, extent;
    T binSize;

    long long Within(long long x) const { return x < 0 ? 0 : x > extent ? extent : x; }
    long long Begin(long long bin) const { return Within(first + static_cast<long long>(T(bin) * binSize)); }
    long long End(long long bin) const
    {
        const T border = T(bin + 1) * binSize;
        const long long below = static_cast<long long>(border);
        return Within(first + below + (T(below) < border ? 1 : 0));
    }
    bool Covers(long long firstBin, long long lastBin, long long x) const { return Begin(firstBin) <= x && x < End(lastBin); }
};

inline Span SpanOf(const Arguments& arguments, Index region, bool isY)
{
    const T* corners = arguments.At(1) + 4 * region + (isY ? 1 : 0);
    const long long first = PixelOf(arguments, corners[0]), size = PixelOf(arguments, corners[2]) - first + 1;
    return {first, isY ? Height : Width, T(size < 1 ? 1 : size) / T(isY ? BinsY : BinsX)};
}

// `image` points at one channel of one row. An empty bin gives -1.
inline long long LargestPixel(const T* image, const Span& ys, long long binY, const Span& xs, long long binX)
{
    long long largest = -1;
    T value = 0;
    for (long long y = ys.Begin(binY); y < ys.End(binY); ++y)
        for (long long pixel = y * Width + xs.Begin(binX); pixel < y * Width + xs.End(binX); ++pixel)
            if (largest < 0 || image[pixel * Channels] > value)
                value = image[(largest = pixel) * Channels];
    return largest;
}
)";

constexpr const char* RegionForward = R"(
inline void Element(const Arguments& arguments, Index i)
{
    const Index bin = i / Channels, region = bin / BinsX / BinsY;
    const T* image = arguments.At(0) + region / arguments.numbers[1] * Height * Width * Channels + i % Channels;
    const long long pixel = LargestPixel(image, SpanOf(arguments, region, true), bin / BinsX % BinsY,
                                         SpanOf(arguments, region, false), bin % BinsX);
    arguments.At(2)[i] = pixel < 0 ? T(0) : image[pixel * Channels];
}
)";

// Each pixel sums the gradients of the bins that cover it, so that no two threads write to the same element.
constexpr const char* RegionBackward = R"(
inline void Element(const Arguments& arguments, Index i)
{
    const Index channel = i % Channels, row = i / Channels / Width / Height, regions = arguments.numbers[1];
    const long long pixel = i / Channels % (Height * Width), y = pixel / Width, x = pixel % Width;
    const T* image = arguments.At(0) + row * Height * Width * Channels + channel;
    T total = 0;
    for (Index region = row * regions; region < (row + 1) * regions; ++region)
    {
        const Span ys = SpanOf(arguments, region, true), xs = SpanOf(arguments, region, false);
        if (!ys.Covers(0, BinsY - 1, y) || !xs.Covers(0, BinsX - 1, x))
            continue;
        for (long long binY = 0; binY < BinsY; ++binY)
            for (long long binX = 0; binX < BinsX && ys.Covers(binY, binY, y); ++binX)
                if (xs.Covers(binX, binX, x) && LargestPixel(image, ys, binY, xs, binX) == pixel)
                    total += arguments.At(2)[((region * BinsY + binY) * BinsX + binX) * Channels + channel];
    }
    arguments.At(3)[i] = total;
}
)";

std::unique_ptr<Kernel> OverBins(const ir::RegionPool& pool, const Target& target, const char* body)
{
    const ir::Instruction& instruction = target.instruction;
    const ir::Type& image = instruction.inputs[0];
    const std::string constants =
        fmt::format("constexpr long long Height = {}, Width = {}, Channels = {}, BinsY = {}, BinsX = {};\n"
                    "constexpr double Farthest = {};",
                    image.dims[0], image.dims[1], image.dims[2], pool.bins[0], pool.bins[1], ir::RegionPool::Farthest);
    auto* const function =
        target.backend.Compile(EachElement(image.element, instruction.inputs.size() + 1, 2, constants + Bins + body));
    const std::array<uint64_t, 2> numbers{instruction.inputs[1].dims[0], std::bit_cast<uint64_t>(pool.scale)};
    return KernelFrom([target, function, numbers](const KernelCall& call) {
        target.backend.ForEach(function, target.instruction.outputs[0].Size(call.rows), InputsAndOutputs(call),
                               numbers);
    });
}
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::RegionPool& pool, const Target& target)
{
    return OverBins(pool, target, RegionForward);
}

std::unique_ptr<Kernel> MakeKernel(const ir::RegionPoolGradient& gradient, const Target& target)
{
    return OverBins(gradient.pool, target, RegionBackward);
}
} // namespace lockstep::gpu
