// Transposes a matrix of floats. This header is compiled once for each instruction set, so Highway toggles its guard.
#if defined(LOCKSTEP_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_TRANSPOSE_INL
#undef LOCKSTEP_TRANSPOSE_INL
#else
#define LOCKSTEP_TRANSPOSE_INL
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
#if HWY_TARGET != HWY_SCALAR
// Loads one vector with four consecutive elements from every fourth row.
template <typename Tag>
HWY_INLINE auto LoadQuartets(Tag tag, const float* source, size_t stride)
{
    namespace hn = hwy::HWY_NAMESPACE;
    if constexpr (constexpr size_t lanes = hn::MaxLanes(Tag()); lanes == 4)
        return hn::LoadU(tag, source);
    else
        return hn::Combine(tag, LoadQuartets(hn::Half<Tag>(), source + lanes / 2 * stride, stride),
                           LoadQuartets(hn::Half<Tag>(), source, stride));
}

// Transposes a strip that is four columns wide, and has as many rows as a vector has lanes.
HWY_INLINE void TransposeStrip(const float* source, size_t sourceStride, float* result, size_t resultStride)
{
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::ScalableTag<float> tag;
    const auto first = LoadQuartets(tag, source, sourceStride);
    const auto second = LoadQuartets(tag, source + sourceStride, sourceStride);
    const auto third = LoadQuartets(tag, source + 2 * sourceStride, sourceStride);
    const auto fourth = LoadQuartets(tag, source + 3 * sourceStride, sourceStride);
    const auto evenLow = hn::InterleaveLower(tag, first, third);
    const auto oddLow = hn::InterleaveLower(tag, second, fourth);
    const auto evenHigh = hn::InterleaveUpper(tag, first, third);
    const auto oddHigh = hn::InterleaveUpper(tag, second, fourth);
    hn::StoreU(hn::InterleaveLower(tag, evenLow, oddLow), tag, result);
    hn::StoreU(hn::InterleaveUpper(tag, evenLow, oddLow), tag, result + resultStride);
    hn::StoreU(hn::InterleaveLower(tag, evenHigh, oddHigh), tag, result + 2 * resultStride);
    hn::StoreU(hn::InterleaveUpper(tag, evenHigh, oddHigh), tag, result + 3 * resultStride);
}
#endif

inline void TransposeFloats(const float* source, size_t sourceStride, size_t rows, size_t columns, float* result,
                            size_t resultStride)
{
#if HWY_TARGET != HWY_SCALAR
    constexpr size_t lanes = hwy::HWY_NAMESPACE::MaxLanes(hwy::HWY_NAMESPACE::ScalableTag<float>());
    if (rows >= lanes && columns >= 4)
    {
        // The last strips overlap the previous ones, so that no scalar loop is needed for the remainder.
        for (size_t nextRow = 0; nextRow < rows; nextRow += lanes)
            for (size_t nextColumn = 0; nextColumn < columns; nextColumn += 4)
            {
                const size_t row = HWY_MIN(nextRow, rows - lanes);
                const size_t column = HWY_MIN(nextColumn, columns - 4);
                TransposeStrip(source + row * sourceStride + column, sourceStride, result + column * resultStride + row,
                               resultStride);
            }
        return;
    }
#endif
    for (size_t row = 0; row < rows; ++row)
        for (size_t column = 0; column < columns; ++column)
            result[column * resultStride + row] = source[row * sourceStride + column];
}
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
