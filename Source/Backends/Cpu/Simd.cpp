// Highway includes this file once for each instruction set.
#include "Backends/Cpu/Simd.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/Simd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
// The compiler vectorizes these loops for the instruction set that is being compiled.

template <typename T>
void SumIntoOne(const T* values, size_t count, double* totals)
{
    double total = 0;
#pragma omp simd reduction(+ : total) simdlen(16)
    for (size_t i = 0; i < count; ++i)
        total += values[i];
    *totals += total;
}

template <typename T>
void MaxIntoOne(const T* values, size_t count, double* totals)
{
    T largest = values[0];
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < count; ++i)
        largest = values[i] > largest ? values[i] : largest;
    *totals = std::max<double>(*totals, largest);
}

template <typename T>
void ProductIntoOne(const T* values, size_t count, double* totals)
{
    *totals = std::accumulate(values, values + count, *totals, std::multiplies());
}

template <typename T>
void ProductIntoEach(const T* values, size_t count, double* totals)
{
    std::transform(values, values + count, totals, totals, std::multiplies());
}

template <typename T, typename Total>
HWY_INLINE void SumIntoEach(const T* values, size_t count, Total* totals)
{
#pragma omp simd
    for (size_t i = 0; i < count; ++i)
        totals[i] += values[i];
}

template <typename T, typename Total>
HWY_INLINE void MaxIntoEach(const T* values, size_t count, Total* totals)
{
#pragma omp simd
    for (size_t i = 0; i < count; ++i)
    {
        const Total value = values[i];
        const Total total = totals[i];
        totals[i] = value > total ? value : total;
    }
}

// Folds the window of one output pixel into `totals`, and returns what an average must divide by.
template <typename T>
HWY_INLINE T FoldWindow(const ir::Pool& pool, size_t output, size_t channels, const T* image, T* totals)
{
    const bool isMax = pool.kind == ir::PoolKind::Max;
    std::fill_n(totals, channels, isMax ? -std::numeric_limits<T>::infinity() : T{0});
    size_t taps = 0;
    pool.window.ForEachTap(output, [&](size_t /*tap*/, size_t pixel) HWY_ATTR {
        ++taps;
        if (isMax)
            MaxIntoEach(image + pixel * channels, channels, totals);
        else
            SumIntoEach(image + pixel * channels, channels, totals);
    });
    return static_cast<T>(pool.kind == ir::PoolKind::AverageWithPadding ? pool.window.Taps() : taps);
}

template <typename T>
void Pool(const ir::Pool& pool, size_t channels, const T* image, T* result)
{
    const size_t outputs = pool.window.Outputs();
    for (size_t output = 0; output < outputs; ++output, result += channels)
    {
        const T divisor = FoldWindow(pool, output, channels, image, result);
        if (pool.kind != ir::PoolKind::Max)
            for (size_t channel = 0; channel < channels; ++channel)
                result[channel] /= divisor;
    }
}

// Only the first of several equal maxima gets the gradient. So once a maximum is found, it is replaced with NaN, which
// no later tap can equal.
template <typename T>
HWY_INLINE void PassToMaxima(const T* pixel, const T* gradient, size_t channels, T* maxima, T* pixelGradient)
{
#pragma omp simd
    for (size_t channel = 0; channel < channels; ++channel)
    {
        const T maximum = maxima[channel];
        const T share = gradient[channel];
        const bool found = pixel[channel] == maximum;
        pixelGradient[channel] += found ? share : T{0};
        maxima[channel] = found ? std::numeric_limits<T>::quiet_NaN() : maximum;
    }
}

template <typename T>
void PoolGradient(const ir::Pool& pool, size_t channels, const T* image, const T* resultGradient, T* imageGradient,
                  T* scratch)
{
    std::fill_n(imageGradient, pool.window.Inputs() * channels, T{0});
    const bool isMax = pool.kind == ir::PoolKind::Max;
    const size_t outputs = pool.window.Outputs();
    for (size_t output = 0; output < outputs; ++output, resultGradient += channels)
    {
        const T divisor = FoldWindow(pool, output, channels, image, scratch);
        if (!isMax)
            for (size_t channel = 0; channel < channels; ++channel)
                scratch[channel] = resultGradient[channel] / divisor;
        pool.window.ForEachTap(output, [&](size_t /*tap*/, size_t pixel) HWY_ATTR {
            if (isMax)
                PassToMaxima(image + pixel * channels, resultGradient, channels, scratch,
                             imageGradient + pixel * channels);
            else
                SumIntoEach(scratch, channels, imageGradient + pixel * channels);
        });
    }
}

template <typename T>
constexpr SimdLoops<T> Loops{{SumIntoOne<T>, MaxIntoOne<T>, ProductIntoOne<T>},
                             {SumIntoEach<T, double>, MaxIntoEach<T, double>, ProductIntoEach<T>},
                             Pool<T>,
                             PoolGradient<T>};

const auto* LoopsByType()
{
    static constexpr std::pair both{Loops<float>, Loops<double>};
    return &both;
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
HWY_EXPORT(LoopsByType);

template <typename T>
const SimdLoops<T>& Simd()
{
    return std::get<SimdLoops<T>>(*HWY_DYNAMIC_DISPATCH(LoopsByType)());
}

template const SimdLoops<float>& Simd();
template const SimdLoops<double>& Simd();
} // namespace lockstep::cpu
#endif
