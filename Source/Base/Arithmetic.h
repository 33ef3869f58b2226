// Integer helpers for sizes.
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

struct Range
{
    size_t begin = 0;
    size_t end = 0;

    constexpr size_t Size() const { return end - begin; }
};

/// One of `parts` nearly equal pieces of [0, count), cut at multiples of `unit`. The last ones may be empty.
constexpr Range PartOf(size_t count, size_t part, size_t parts, size_t unit = 1)
{
    const size_t size = RoundUp(CeilDivide(count, parts), unit);
    return {std::min(count, part * size), std::min(count, (part + 1) * size)};
}
} // namespace lockstep
