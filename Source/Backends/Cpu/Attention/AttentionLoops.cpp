// Highway includes this file once for each instruction set.
#include "Backends/Cpu/Attention/AttentionLoops.h"

#include "Kernels/Philox.h"

#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/Attention/AttentionLoops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
struct AttentionMath
{
    using Tag = hn::ScalableTag<T>;
    using V = hn::Vec<Tag>;
    using PerQuery = std::array<T, QueryTile>;

    static constexpr size_t Lanes = hn::MaxLanes(Tag());

    // The rows of one sequence lie too far apart for the processor's own prefetching.
    static HWY_INLINE void Prefetch(const auto& rows, size_t row, size_t count, size_t width)
    {
        constexpr size_t distance = 8;
        if (rows.items && row + distance < count)
            for (size_t i = 0; i < width; i += CacheLineBytes / sizeof(T))
                __builtin_prefetch(rows[row + distance] + i);
    }

    static void Copy(ItemRows<const T> from, size_t count, size_t width, const T* factors, size_t factorStep,
                     ItemRows<T> to)
    {
        for (size_t row = 0; row < count; ++row)
        {
            Prefetch(from, row, count, width);
            Prefetch(to, row, count, width);
            const T* source = from[row];
            T* target = to[row];
            const T factor = factors[row * factorStep];
            size_t i = 0;
            for (; i + Lanes <= width; i += Lanes)
                hn::StoreU(hn::LoadU(Tag(), source + i) * hn::Set(Tag(), factor), Tag(), target + i);
            for (; i < width; ++i)
                target[i] = source[i] * factor;
        }
    }

    static void Dots(ItemRows<const T> a, ItemRows<const T> b, size_t count, size_t width, T* results)
    {
        for (size_t row = 0; row < count; ++row)
        {
            Prefetch(b, row, count, width);
            const T* first = a[row];
            const T* second = b[row];
            V sums = hn::Zero(Tag());
            size_t i = 0;
            for (; i + Lanes <= width; i += Lanes)
                sums = hn::MulAdd(hn::LoadU(Tag(), first + i), hn::LoadU(Tag(), second + i), sums);
            T sum = hn::GetLane(hn::SumOfLanes(Tag(), sums));
            for (; i < width; ++i)
                sum += first[i] * second[i];
            results[row] = sum;
        }
    }

    // Highway's version turns NaN into 0, which would hide that a model has diverged.
    static HWY_INLINE V Exp(V x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Tag(), x)); }

    // Gives a score of minus infinity to each key that comes after its query.
    static HWY_INLINE void HideLaterKeys(const ScoreTile& tile, T* scores)
    {
        for (size_t key = std::max(tile.keys.begin, tile.queries.begin + 1); tile.isCausal && key < tile.keys.end;
             ++key)
            std::fill_n(scores + (key - tile.keys.begin) * QueryStride<T>, key - tile.queries.begin,
                        -std::numeric_limits<T>::infinity());
    }

    // The factor that dropout applies to each query's weight of `key`. The compiler vectorizes this loop.
    static HWY_NOINLINE HWY_FLATTEN void Draw(const ScoreTile& tile, size_t key, T* HWY_RESTRICT factors)
    {
        const auto [rate, seed, queryStride, keyStride, headStride] = *tile.dropout;
        const auto least = static_cast<T>(rate);
        const auto kept = static_cast<T>(1 / (1 - rate));
        const size_t count = RoundUp(tile.queries.Size(), Lanes);
        for (size_t i = 0; i < count; ++i)
        {
            const uint64_t element = tile.firstElements[i] + key * keyStride;
            const RandomWords words = RandomBlock(seed, tile.positions[i], element / 4);
            const auto index = static_cast<uint32_t>(element);
            const uint32_t even = (index & 2) != 0 ? words[2] : words[0];
            const uint32_t odd = (index & 2) != 0 ? words[3] : words[1];
            factors[i] = UnitInterval((index & 1) != 0 ? odd : even) >= least ? kept : 0;
        }
    }

    static void Softmax(const ScoreTile& tile, T* scores, T* factors, T* logSums)
    {
        HideLaterKeys(tile, scores);
        const size_t queries = tile.queries.Size();
        T* const end = scores + tile.keys.Size() * QueryStride<T>;
        for (size_t i = 0; i < queries; i += Lanes)
        {
            V largest = hn::LoadU(Tag(), scores + i);
            for (const T* row = scores; row != end; row += QueryStride<T>)
                largest = hn::Max(largest, hn::LoadU(Tag(), row + i));
            V sum = hn::Zero(Tag());
            for (T* row = scores; row != end; row += QueryStride<T>)
            {
                const V weight = Exp(hn::LoadU(Tag(), row + i) - largest);
                hn::StoreU(weight, Tag(), row + i);
                sum += weight;
            }
            hn::StoreU(hn::Set(Tag(), 1) / sum, Tag(), factors + i);
            hn::StoreU(largest + hn::Log(Tag(), sum), Tag(), logSums + i);
        }
        PerQuery kept{};
        for (size_t key = tile.keys.begin; tile.dropout && key < tile.keys.end; ++key, scores += QueryStride<T>)
        {
            Draw(tile, key, kept.data());
            for (size_t i = 0; i < queries; i += Lanes)
                hn::StoreU(hn::LoadU(Tag(), scores + i) * hn::LoadU(Tag(), &kept[i]), Tag(), scores + i);
        }
    }

    static void SoftmaxGradient(const ScoreTile& tile, const T* logSums, const T* expected, T* scores, T* slopes)
    {
        HideLaterKeys(tile, scores);
        const size_t queries = tile.queries.Size();
        PerQuery kept{};
        kept.fill(1);
        for (size_t key = tile.keys.begin; key < tile.keys.end;
             ++key, scores += QueryStride<T>, slopes += QueryStride<T>)
        {
            if (tile.dropout)
                Draw(tile, key, kept.data());
            for (size_t i = 0; i < queries; i += Lanes)
            {
                const V weight = Exp(hn::LoadU(Tag(), scores + i) - hn::LoadU(Tag(), logSums + i));
                const V factor = hn::LoadU(Tag(), &kept[i]);
                hn::StoreU(weight * factor, Tag(), scores + i);
                hn::StoreU(weight * hn::MulSub(hn::LoadU(Tag(), slopes + i), factor, hn::LoadU(Tag(), expected + i)),
                           Tag(), slopes + i);
            }
        }
    }

    static constexpr AttentionLoops<T> Loops{Copy, Dots, Softmax, SoftmaxGradient};
};

const auto* AttentionLoopsByType()
{
    static constexpr std::pair both{AttentionMath<float>::Loops, AttentionMath<double>::Loops};
    return &both;
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
HWY_EXPORT(AttentionLoopsByType);

template <typename T>
const AttentionLoops<T>& FastestAttentionLoops()
{
    return std::get<AttentionLoops<T>>(*HWY_DYNAMIC_DISPATCH(AttentionLoopsByType)());
}

template const AttentionLoops<float>& FastestAttentionLoops();
template const AttentionLoops<double>& FastestAttentionLoops();
} // namespace lockstep::cpu
#endif
