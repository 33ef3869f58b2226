// Kernels that move values to and from the positions of maxima: unpooling, and pooling over regions of interest.
#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Parallel.h"

#include <cmath>
#include <utility>

namespace lockstep::cpu
{
namespace
{
// Each task takes a range of channels, so that no two tasks write to the same element and the order of sums is fixed.
constexpr size_t ChannelsInALine = 16;

// Finds the first maximum of each channel in a range. All tasks use the same memory, each for different channels.
template <typename T>
class Maxima
{
public:
    Maxima(std::byte* memory, size_t channels, Range range)
        : m_places(reinterpret_cast<size_t*>(memory)), m_values(reinterpret_cast<T*>(m_places + channels)),
          m_channels(channels), m_range(range)
    {
    }

    static size_t Bytes(size_t channels) { return channels * (sizeof(size_t) + sizeof(T)); }

    void See(const T* image, size_t pixel)
    {
        for (size_t channel = m_range.begin; channel < m_range.end; ++channel)
        {
            const size_t place = pixel * m_channels + channel;
            const bool isLarger = m_isEmpty || image[place] > m_values[channel];
            m_values[channel] = isLarger ? image[place] : m_values[channel];
            m_places[channel] = isLarger ? place : m_places[channel];
        }
        m_isEmpty = false;
    }

    /// Calls `visit(index in the image, index in the output)` for each maximum, and resets for the next window.
    void Finish(size_t output, const auto& visit)
    {
        for (size_t channel = m_range.begin; channel < m_range.end && !m_isEmpty; ++channel)
            visit(m_places[channel], output * m_channels + channel);
        m_isEmpty = true;
    }

private:
    size_t* m_places;
    T* m_values;
    size_t m_channels;
    Range m_range;
    bool m_isEmpty = true;
};

// The pixels of a bin along one axis. As in CNTK, the bins' borders are computed in the element type.
template <typename T>
Range PixelsOfBin(const ir::RegionPool& pool, const T* region, size_t axis, size_t bin, size_t extent)
{
    const auto pixel = [&](T coordinate) {
        const double scaled = std::round(coordinate * pool.scale);
        return std::isnan(scaled) ? 0 : std::clamp(scaled, -ir::RegionPool::Farthest, ir::RegionPool::Farthest);
    };
    const double first = pixel(region[1 - axis]);
    const T size = static_cast<T>(std::max(pixel(region[3 - axis]) - first + 1, 1.0)) / static_cast<T>(pool.bins[axis]);
    const auto within = [&](T offset) {
        return static_cast<size_t>(std::clamp(first + offset, 0.0, static_cast<double>(extent)));
    };
    return {within(std::floor(static_cast<T>(bin) * size)), within(std::ceil(static_cast<T>(bin + 1) * size))};
}

// Calls `visit(pixel)` for each pixel of a bin. Both bins and pixels are numbered consecutively through all rows.
template <typename T>
void ForEachPixelOfBin(const ir::RegionPool& pool, const ir::Instruction& instruction, const T* regions, size_t bin,
                       const auto& visit)
{
    const ir::Dims& image = instruction.inputs[0].dims;
    const size_t region = bin / pool.bins[1] / pool.bins[0];
    const size_t row = region / instruction.inputs[1].dims[0];
    const Range ys = PixelsOfBin(pool, regions + 4 * region, 0, bin / pool.bins[1] % pool.bins[0], image[0]);
    const Range xs = PixelsOfBin(pool, regions + 4 * region, 1, bin % pool.bins[1], image[1]);
    for (size_t y = ys.begin; y < ys.end; ++y)
        for (size_t x = xs.begin; x < xs.end; ++x)
            visit((row * image[0] + y) * image[1] + x);
}
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Unpool& unpool, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&unpool, &type = instruction.inputs[0]]<typename T>(const KernelCall& call) {
        const size_t channels = type.dims.back();
        const size_t size = type.Size(call.rows);
        const size_t places = unpool.window.Outputs();
        const size_t outputs = type.Rows(call.rows) * places;
        const size_t maximaBytes = RoundUp(Maxima<T>::Bytes(channels), Storage::Alignment);
        std::byte* memory = call.workspace->Reserve(maximaBytes + (unpool.isGradient ? size * sizeof(T) : 0));

        // In the forward pass the last window to choose a pixel wins. So the gradient visits the windows in reverse,
        // and the first to reach a pixel takes all of its gradient.
        T* pixels = unpool.isGradient ? reinterpret_cast<T*>(memory + maximaBytes) : call.Output<T>();
        if (unpool.isGradient)
            std::copy_n(call.Input<T>(1), size, pixels);
        else
            std::fill_n(pixels, size, T{0});
        ParallelFor(TaskCount(size), channels, ChannelsInALine, [&](size_t /*task*/, Range range) {
            Maxima<T> maxima(memory, channels, range);
            for (size_t i = 0; i < outputs; ++i)
            {
                const size_t output = unpool.isGradient ? outputs - 1 - i : i;
                const size_t firstPixel = output / places * unpool.window.Inputs();
                unpool.window.ForEachTap(output % places, [&](size_t /*tap*/, size_t pixel) {
                    maxima.See(call.Input<T>(0), firstPixel + pixel);
                });
                maxima.Finish(output, [&](size_t inImage, size_t inOutput) {
                    if (unpool.isGradient)
                        call.Output<T>()[inOutput] = std::exchange(pixels[inImage], T{0});
                    else
                        pixels[inImage] = call.Input<T>(1)[inOutput];
                });
            }
        });
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::RegionPool& pool, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&pool, &instruction]<typename T>(const KernelCall& call) {
        const size_t channels = instruction.inputs[0].dims.back();
        const size_t size = instruction.outputs[0].Size(call.rows);
        ParallelForEach(TaskCount(size), size / channels, [&](size_t bin) {
            T* maxima = call.Output<T>() + bin * channels;
            bool isEmpty = true;
            ForEachPixelOfBin(pool, instruction, call.Input<T>(1), bin, [&](size_t pixel) {
                const T* values = call.Input<T>(0) + pixel * channels;
                if (std::exchange(isEmpty, false))
                    std::copy_n(values, channels, maxima);
                else
                    std::transform(maxima, maxima + channels, values, maxima,
                                   [](T largest, T value) { return value > largest ? value : largest; });
            });
            if (isEmpty)
                std::fill_n(maxima, channels, T{0});
        });
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::RegionPoolGradient& gradient, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&pool = gradient.pool, &instruction]<typename T>(const KernelCall& call) {
        const size_t channels = instruction.inputs[0].dims.back();
        const size_t size = instruction.inputs[2].Size(call.rows);
        std::byte* memory = call.workspace->Reserve(Maxima<T>::Bytes(channels));
        std::fill_n(call.Output<T>(), instruction.outputs[0].Size(call.rows), T{0});
        ParallelFor(TaskCount(size), channels, ChannelsInALine, [&](size_t /*task*/, Range range) {
            Maxima<T> maxima(memory, channels, range);
            for (size_t bin = 0; bin < size / channels; ++bin)
            {
                ForEachPixelOfBin(pool, instruction, call.Input<T>(1), bin,
                                  [&](size_t pixel) { maxima.See(call.Input<T>(0), pixel); });
                maxima.Finish(bin, [&](size_t inImage, size_t inOutput) {
                    call.Output<T>()[inImage] += call.Input<T>(2)[inOutput];
                });
            }
        });
    });
}
} // namespace lockstep::cpu
