// Integer helpers for sizes and index ranges.
#pragma once

#include <algorithm>
#include <cstddef>

namespace lockstep
{
constexpr size_t CeilDivide(size_t count, size_t divisor)
{
    return (count + divisor - 1) / divisor;
}

constexpr size_t RoundUp(size_t count, size_t multiple)
{
    return CeilDivide(count, multiple) * multiple;
}

/// The indices from `begin` up to, but not including, `end`.
struct Range
{
    size_t begin = 0;
    size_t end = 0;

    constexpr size_t Size() const { return end - begin; }
};

/// Cuts [0, count) into `parts` nearly equal pieces at multiples of `unit`, and returns piece number `part`. The last
/// pieces may be shorter or empty.
constexpr Range PartOf(size_t count, size_t part, size_t parts, size_t unit = 1)
{
    const size_t size = RoundUp(CeilDivide(count, parts), unit);
    return {std::min(count, part * size), std::min(count, (part + 1) * size)};
}
} // namespace lockstep
