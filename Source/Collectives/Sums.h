// Adding up what the ranks have sent.
#pragma once

#include "Lockstep/DataType.h"

#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep
{
enum class Summand : uint8_t
{
    Float,
    Double,
    BFloat16,
};

constexpr Summand SummandOf(CNTK::DataType element)
{
    return element == CNTK::DataType::Double ? Summand::Double : Summand::Float;
}

constexpr size_t SizeOf(Summand summand)
{
    return summand == Summand::Double ? sizeof(double) : summand == Summand::Float ? sizeof(float) : sizeof(uint16_t);
}

/// Adds two or more arrays of `bytes` each, from the first to the last. `sums` may be one of them.
/// bf16 is added up in float and rounded once.
void SumInOrder(Summand summand, std::span<const std::byte* const> terms, std::byte* sums, size_t bytes);
} // namespace lockstep
