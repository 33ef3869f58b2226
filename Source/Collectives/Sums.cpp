#include "Collectives/Sums.h"

#include "Kernels/FloatBits.h"

#include <algorithm>
#include <array>

namespace lockstep
{
namespace
{
template <typename T>
struct Exactly
{
    using Stored = T;
    using Wide = T;
    static T Widen(T value) { return value; }
    static T Narrow(T value) { return value; }
};

struct ThroughFloat
{
    using Stored = uint16_t;
    using Wide = float;
    static float Widen(uint16_t value) { return FromBFloat16(value); }
    static uint16_t Narrow(float value) { return NearestBFloat16(value); }
};

// `Format` gives the type that is stored and the type that is added in. The partial sums are kept in a small block, so
// that `sums` is written only after all terms have been read.
template <typename Format>
void AddArrays(std::span<const std::byte* const> terms, std::byte* sums, size_t bytes)
{
    using Stored = typename Format::Stored;
    std::array<typename Format::Wide, 512> block; // NOLINT(cppcoreguidelines-pro-type-member-init): written first
    auto* const soFar = block.data();
    const size_t count = bytes / sizeof(Stored);
    for (size_t begin = 0; begin < count; begin += block.size())
    {
        const size_t size = std::min(block.size(), count - begin);
        const auto termsOf = [&](size_t rank) { return reinterpret_cast<const Stored*>(terms[rank]) + begin; };
        const Stored* next = termsOf(0);
#pragma omp simd
        for (size_t i = 0; i < size; ++i)
            soFar[i] = Format::Widen(next[i]);
        for (size_t rank = 1; rank + 1 < terms.size(); ++rank)
        {
            next = termsOf(rank);
#pragma omp simd
            for (size_t i = 0; i < size; ++i)
                soFar[i] += Format::Widen(next[i]);
        }
        next = termsOf(terms.size() - 1);
        Stored* result = reinterpret_cast<Stored*>(sums) + begin;
#pragma omp simd
        for (size_t i = 0; i < size; ++i)
            result[i] = Format::Narrow(soFar[i] + Format::Widen(next[i]));
    }
}
} // namespace

void SumInOrder(ReduceType type, std::span<const std::byte* const> terms, std::byte* sums, size_t bytes)
{
    switch (type)
    {
    case ReduceType::Float: return AddArrays<Exactly<float>>(terms, sums, bytes);
    case ReduceType::Double: return AddArrays<Exactly<double>>(terms, sums, bytes);
    case ReduceType::BFloat16: return AddArrays<ThroughFloat>(terms, sums, bytes);
    }
}
} // namespace lockstep
