// Adding up the ranks' data on the host, in a fixed order.
#pragma once

#include "Lockstep/DataType.h"

#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep
{
/// The element type of a reduction, like MPI_Datatype.
enum class ReduceType : uint8_t
{
    Float,
    Double,
    BFloat16,
};

constexpr ReduceType ReduceTypeOf(CNTK::DataType element)
{
    return element == CNTK::DataType::Double ? ReduceType::Double : ReduceType::Float;
}

constexpr size_t SizeOf(ReduceType type)
{
    return type == ReduceType::Double ? sizeof(double) : type == ReduceType::Float ? sizeof(float) : sizeof(uint16_t);
}

/// Writes the elementwise sum of `terms` to `sums`, adding from the first array to the last. There must be at least two
/// arrays, of `bytes` bytes each, and `sums` may be one of them. bfloat16 is accumulated in float and rounded once.
void SumInOrder(ReduceType type, std::span<const std::byte* const> terms, std::byte* sums, size_t bytes);
} // namespace lockstep
