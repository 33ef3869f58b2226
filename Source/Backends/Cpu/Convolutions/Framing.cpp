#include "Backends/Cpu/Convolutions/Framing.h"

#include "Base/Arithmetic.h"

#include <map>

namespace lockstep::cpu
{
namespace
{
// Calls `visit(index, axis, coordinate)` for each axis of each element.
void ForEachCoordinate(const ir::Dims& dims, const auto& visit)
{
    for (size_t index = 0, count = ir::Product(dims); index < count; ++index)
        for (size_t axis = dims.size(), rest = index; axis-- > 0; rest /= dims[axis])
            visit(index, axis, rest % dims[axis]);
}

// The offset of a pixel's window, or of a tap within a window. A pixel uses only the taps of the same phase.
struct Spot
{
    size_t phase = 0;
    ptrdiff_t offset = 0;
};

// `along(axis, coordinate)` returns the spot along one axis, with its offset in pixels.
std::vector<Spot> SpotsOf(const ir::Window& window, size_t ir::WindowAxis::* extent, const Frame& frame,
                          const auto& along)
{
    std::vector<Spot> spots(window.ProductOf(extent));
    ForEachCoordinate(window.Each(extent), [&](size_t index, size_t axis, size_t coordinate) {
        const Spot spot = along(window.axes[axis], coordinate);
        spots[index].phase = spots[index].phase * window.axes[axis].stride + spot.phase;
        spots[index].offset += spot.offset * frame.Stride(axis);
    });
    return spots;
}

// Joins adjacent taps into runs. Longer runs have less overhead, but their length is limited because a product can be
// cut into blocks only between runs.
void JoinRuns(Phase& phase, size_t channels)
{
    constexpr size_t longestRun = 256;
    const auto follows = [&](size_t i) {
        return phase.runs[i] == phase.runs[i - 1] + static_cast<ptrdiff_t>(channels);
    };
    size_t joined = 1;
    while (joined < phase.runs.size() && follows(joined))
        ++joined;
    bool isRegular = phase.runs.size() % joined == 0 && joined * channels <= longestRun;
    for (size_t i = 0; i < phase.runs.size(); ++i)
        isRegular = isRegular && (i % joined == 0 || follows(i));
    joined = isRegular ? joined : 1;
    for (size_t i = 0; i < phase.runs.size(); i += joined)
        phase.runs[i / joined] = phase.runs[i];
    phase.runs.resize(phase.runs.size() / joined);
    phase.runLength = joined * channels;
}

Framing Phased(const Frame& frame, const std::vector<Spot>& pixels, const std::vector<Spot>& taps, size_t channels,
               size_t resultChannels)
{
    constexpr size_t enoughRows = 256;
    constexpr size_t mostFloats = size_t{1} << 16;
    std::map<size_t, Phase> phases;
    for (const Spot& pixel : pixels)
        phases.try_emplace(pixel.phase);
    const size_t images =
        std::max<size_t>(std::min(enoughRows * phases.size() / pixels.size(), mostFloats / frame.Floats()), 1);
    for (size_t i = 0; i < images * pixels.size(); ++i)
    {
        const Spot& pixel = pixels[i % pixels.size()];
        Phase& phase = phases[pixel.phase];
        phase.windows.push_back(static_cast<ptrdiff_t>(i / pixels.size() * frame.Floats()) + frame.Corner() +
                                pixel.offset);
        phase.targets.push_back(static_cast<ptrdiff_t>(i * resultChannels));
    }

    std::multimap<ptrdiff_t, size_t> inMemoryOrder;
    for (size_t tap = 0; tap < taps.size(); ++tap)
        inMemoryOrder.emplace(taps[tap].offset, tap);
    for (const auto& [offset, tap] : inMemoryOrder)
        if (const auto phase = phases.find(taps[tap].phase); phase != phases.end())
        {
            phase->second.taps.push_back(tap);
            phase->second.runs.push_back(offset);
        }

    Framing framing{frame, images, {}};
    framing.phases.reserve(phases.size());
    for (auto& [number, phase] : phases)
    {
        JoinRuns(phase, channels);
        framing.phases.push_back(std::move(phase));
    }
    return framing;
}

size_t PositivePart(ptrdiff_t number)
{
    return static_cast<size_t>(std::max<ptrdiff_t>(number, 0));
}

// Finds the last output whose window begins at or before `input`. The phase is how far before `input` it begins.
Spot LastOutputOver(const ir::WindowAxis& axis, size_t input)
{
    const auto stride = static_cast<ptrdiff_t>(axis.stride);
    const ptrdiff_t padded = static_cast<ptrdiff_t>(input) + axis.padding;
    const ptrdiff_t remainder = (padded % stride + stride) % stride;
    return {static_cast<size_t>(remainder), (padded - remainder) / stride};
}

Spot OutputsBack(const ir::WindowAxis& axis, size_t tap)
{
    return {tap * axis.dilation % axis.stride, -static_cast<ptrdiff_t>(tap * axis.dilation / axis.stride)};
}
} // namespace

Frame::Frame(const std::vector<Axis>& axes, size_t channels)
    : m_strides(axes.size()), m_lineFloats(axes.empty() ? channels : axes.back().extent * channels), m_floats(channels)
{
    ir::Dims lines(axes.size(), 1);
    for (size_t axis = axes.size(); axis-- > 0;)
    {
        m_strides[axis] = static_cast<ptrdiff_t>(m_floats);
        m_floats *= axes[axis].before + axes[axis].extent + axes[axis].after;
        lines[axis] = axis + 1 == axes.size() ? 1 : axes[axis].extent;
    }
    m_lines.resize(ir::Product(lines));
    ForEachCoordinate(lines, [&](size_t line, size_t axis, size_t coordinate) {
        m_lines[line] += static_cast<ptrdiff_t>(axes[axis].before + coordinate) * m_strides[axis];
    });
}

const float* Frame::Around(const float* images, size_t count, float* scratch) const
{
    if (ScratchFor(count) == 0)
        return images;
    for (size_t image = 0; image < count; ++image)
        for (const ptrdiff_t line : m_lines)
        {
            std::copy_n(images, m_lineFloats, scratch + image * m_floats + line);
            images += m_lineFloats;
        }
    return scratch;
}

Framing FramingOfImage(const ir::Convolution& convolution)
{
    const ir::Window& window = convolution.window;
    std::vector<Frame::Axis> axes;
    axes.reserve(window.axes.size());
    for (const ir::WindowAxis& axis : window.axes)
        axes.push_back({axis.input, PositivePart(axis.padding), PositivePart(axis.PaddingAfter())});
    const Frame frame(axes, convolution.channels);
    const auto corner = [](const ir::WindowAxis& axis, size_t output) { return Spot{0, axis.Source(output, 0)}; };
    const auto within = [](const ir::WindowAxis& axis, size_t tap) {
        return Spot{0, axis.Source(0, tap) + axis.padding};
    };
    return Phased(frame, SpotsOf(window, &ir::WindowAxis::output, frame, corner),
                  SpotsOf(window, &ir::WindowAxis::size, frame, within), convolution.channels, convolution.maps);
}

Framing FramingOfOutput(const ir::Convolution& convolution)
{
    const ir::Window& window = convolution.window;
    std::vector<Frame::Axis> axes;
    axes.reserve(window.axes.size());
    for (const ir::WindowAxis& axis : window.axes)
    {
        const ptrdiff_t first = LastOutputOver(axis, 0).offset + OutputsBack(axis, axis.size - 1).offset;
        const ptrdiff_t end = LastOutputOver(axis, axis.input - 1).offset + 1;
        axes.push_back({axis.output, PositivePart(-first), PositivePart(end - static_cast<ptrdiff_t>(axis.output))});
    }
    const Frame frame(axes, convolution.maps);
    return Phased(frame, SpotsOf(window, &ir::WindowAxis::input, frame, LastOutputOver),
                  SpotsOf(window, &ir::WindowAxis::size, frame, OutputsBack), convolution.maps, convolution.channels);
}
} // namespace lockstep::cpu
