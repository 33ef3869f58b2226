// Adding up what the ranks have sent.
#pragma once

#include "Lockstep/DataType.h"

#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep
{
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

/// Adds two or more arrays of `bytes` each, from the first to the last. `sums` may be one of them.
/// bf16 is added up in float and rounded once.
void SumInOrder(ReduceType type, std::span<const std::byte* const> terms, std::byte* sums, size_t bytes);
} // namespace lockstep
