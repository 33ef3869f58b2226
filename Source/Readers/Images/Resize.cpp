#include "Readers/Images/Resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace lockstep
{
namespace
{
constexpr int WeightBits = 11;

template <typename Level>
using WeightFor = std::conditional_t<std::is_same_v<Level, float>, float, int32_t>;

// The source pixels along one axis that make one target pixel.
template <typename Level, size_t Count>
struct Taps
{
    std::array<size_t, Count> sources;
    std::array<WeightFor<Level>, Count> weights;
};

// Returns the linear, cubic or Lanczos weights of Count pixels, for a point that lies `offset` past pixel Count / 2 -
// 1.
template <size_t Count>
std::array<float, Count> KernelAt(float offset)
{
    if constexpr (Count == 2)
    {
        return {1 - offset, offset};
    }
    else if constexpr (Count == 4)
    {
        constexpr float slope = -0.75F;
        const auto inner = [](float x) { return ((slope + 2) * x - (slope + 3)) * x * x + 1; };
        const auto outer = [](float x) { return ((slope * x - 5 * slope) * x + 8 * slope) * x - 4 * slope; };
        const float first = outer(1 + offset);
        return {first, inner(offset), inner(1 - offset), 1 - first - inner(offset) - inner(1 - offset)};
    }
    else
    {
        const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); };
        std::array<float, Count> weights{};
        for (size_t tap = 0; tap < Count; ++tap)
        {
            const double distance = offset + 3.0 - static_cast<double>(tap);
            weights[tap] = static_cast<float>(sinc(distance) * sinc(distance / 4));
        }
        const float sum = std::accumulate(weights.begin(), weights.end(), 0.0F);
        for (float& weight : weights)
            weight /= sum;
        return weights;
    }
}

// The step is computed as the reciprocal of the scale, because its rounding decides which pixel is nearest in a tie.
double SourceStep(size_t sourceLength, size_t targetLength)
{
    return 1 / (static_cast<double>(targetLength) / static_cast<double>(sourceLength));
}

template <typename Level, size_t Count>
Taps<Level, Count> TapsOf(size_t target, double step, size_t sourceLength)
{
    const auto centre = static_cast<float>((static_cast<double>(target) + 0.5) * step - 0.5);
    const float before = std::floor(centre);
    const std::array<float, Count> kernel = KernelAt<Count>(centre - before);
    Taps<Level, Count> taps{};
    for (size_t tap = 0; tap < Count; ++tap)
    {
        const int64_t source = static_cast<int64_t>(before) + static_cast<int64_t>(tap + 1) - int64_t{Count / 2};
        taps.sources[tap] = static_cast<size_t>(std::clamp<int64_t>(source, 0, static_cast<int64_t>(sourceLength) - 1));
        if constexpr (std::is_same_v<Level, float>)
            taps.weights[tap] = kernel[tap];
        else
            taps.weights[tap] = static_cast<int32_t>(std::lrint(kernel[tap] * (1 << WeightBits)));
    }
    return taps;
}

template <size_t Channels, typename Level, size_t Count>
void BlendColumns(const Level* row, const std::vector<Taps<Level, Count>>& columns, WeightFor<Level>* blended)
{
    for (const Taps<Level, Count>& taps : columns)
    {
        std::array<WeightFor<Level>, Channels> sums{};
        for (size_t tap = 0; tap < Count; ++tap)
            for (size_t channel = 0; channel < Channels; ++channel)
                sums[channel] += taps.weights[tap] * row[taps.sources[tap] * Channels + channel];
        blended = std::copy(sums.begin(), sums.end(), blended);
    }
}

template <typename Level, size_t Count>
void BlendRows(std::array<const WeightFor<Level>*, Count> rows, std::array<WeightFor<Level>, Count> weights,
               size_t length, Level* target)
{
    for (size_t i = 0; i < length; ++i)
    {
        if constexpr (std::is_same_v<Level, uint8_t> && Count == 2)
        {
            // To match OpenCV, each product drops its low bits before the sum is rounded.
            const int32_t quarters = (weights[0] * (rows[0][i] >> 4) >> 16) + (weights[1] * (rows[1][i] >> 4) >> 16);
            target[i] = static_cast<uint8_t>((quarters + 2) >> 2);
        }
        else
        {
            float sum = 0;
            for (size_t tap = 0; tap < Count; ++tap)
                sum += static_cast<float>(weights[tap]) * static_cast<float>(rows[tap][i]);
            if constexpr (std::is_same_v<Level, float>)
                target[i] = sum;
            else
                target[i] = static_cast<uint8_t>(std::clamp(sum / (1 << 2 * WeightBits) + 0.5F, 0.0F, 255.0F));
        }
    }
}

template <size_t Count, typename Level>
Bitmap<Level> Filtered(const Bitmap<Level>& source, Extent whole, const Region& kept)
{
    std::vector<Taps<Level, Count>> columns(kept.size.width);
    for (size_t x = 0; x < columns.size(); ++x)
        columns[x] = TapsOf<Level, Count>(kept.left + x, SourceStep(source.size.width, whole.width), source.size.width);

    // The source rows of one target row are consecutive, so they never collide in a ring buffer of Count rows.
    const size_t length = kept.size.width * source.channels;
    std::vector<WeightFor<Level>> ring(Count * length);
    std::array<size_t, Count> rowInRing{};
    rowInRing.fill(SIZE_MAX);

    Bitmap<Level> target(kept.size, source.channels);
    for (size_t y = 0; y < kept.size.height; ++y)
    {
        const auto taps =
            TapsOf<Level, Count>(kept.top + y, SourceStep(source.size.height, whole.height), source.size.height);
        std::array<const WeightFor<Level>*, Count> rows{};
        for (size_t tap = 0; tap < Count; ++tap)
        {
            const size_t row = taps.sources[tap];
            WeightFor<Level>* blended = &ring[row % Count * length];
            rows[tap] = blended;
            if (rowInRing[row % Count] == row)
                continue;
            rowInRing[row % Count] = row;
            if (source.channels == 3)
                BlendColumns<3>(source.At(0, row), columns, blended);
            else
                BlendColumns<1>(source.At(0, row), columns, blended);
        }
        BlendRows<Level, Count>(rows, taps.weights, length, target.At(0, y));
    }
    return target;
}

template <typename Level>
Bitmap<Level> NearestPixels(const Bitmap<Level>& source, Extent whole, const Region& kept)
{
    const auto nearest = [](size_t target, size_t sourceLength, size_t targetLength) {
        const double place = static_cast<double>(target) * SourceStep(sourceLength, targetLength);
        return std::min(static_cast<size_t>(place), sourceLength - 1);
    };
    std::vector<size_t> columns(kept.size.width);
    for (size_t x = 0; x < columns.size(); ++x)
        columns[x] = nearest(kept.left + x, source.size.width, whole.width) * source.channels;

    Bitmap<Level> target(kept.size, source.channels);
    Level* next = target.levels.data();
    for (size_t y = 0; y < kept.size.height; ++y)
    {
        const Level* row = source.At(0, nearest(kept.top + y, source.size.height, whole.height));
        for (const size_t column : columns)
            for (size_t channel = 0; channel < target.channels; ++channel)
                *next++ = row[column + channel];
    }
    return target;
}
} // namespace

template <typename Level>
Bitmap<Level> Resized(const Bitmap<Level>& source, Extent whole, const Region& kept, Interpolation interpolation)
{
    if (interpolation == Interpolation::Nearest || whole == source.size)
        return NearestPixels(source, whole, kept);
    if (interpolation == Interpolation::Linear)
        return Filtered<2>(source, whole, kept);
    return interpolation == Interpolation::Cubic ? Filtered<4>(source, whole, kept) : Filtered<8>(source, whole, kept);
}

template Bitmap<uint8_t> Resized(const Bitmap<uint8_t>&, Extent, const Region&, Interpolation);
template Bitmap<float> Resized(const Bitmap<float>&, Extent, const Region&, Interpolation);
} // namespace lockstep
