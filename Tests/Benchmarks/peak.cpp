// Prints the GFLOP/s of one core in a loop of nothing but float multiply-adds, with its widest vectors.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace
{
using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

// A volatile value keeps the compiler from computing the loop's result in advance or removing the loop.
volatile float opaque = 0.5F;

// Returns the number of floating-point operations done. There are enough independent sums to keep two FMA units busy.
template <typename Vector>
[[gnu::always_inline]] inline double Spin()
{
    constexpr size_t rounds = 4'000'000;
    const Vector factor = Vector{} + opaque;
    std::array<Vector, 12> sums{};
    for (Vector& sum : sums)
        sum += opaque;
    for (size_t round = 0; round < rounds; ++round)
#pragma GCC unroll 12
        for (Vector& sum : sums)
            sum = sum * factor + factor;
    Vector total{};
    for (const Vector& sum : sums)
        total += sum;
    constexpr size_t lanes = sizeof(Vector) / sizeof(float);
    float result = 0;
    for (size_t lane = 0; lane < lanes; ++lane)
        result += total[lane];
    opaque = result > 0 ? 0.5F : 0.25F;
    return 2.0 * rounds * static_cast<double>(sums.size() * lanes);
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double SpinWithAvx512()
{
    return Spin<Floats16>();
}

[[gnu::target("avx2,fma")]] double SpinWithAvx2()
{
    return Spin<Floats8>();
}
#endif

double SpinWidest()
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f"))
        return SpinWithAvx512();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return SpinWithAvx2();
#endif
    return Spin<Floats4>();
}
} // namespace

int main()
{
    // Use the median rather than the best, because a core that shares its units with another runs faster until the
    // other has started.
    std::array<double, 61> speeds{};
    for (double& speed : speeds)
    {
        const auto start = std::chrono::steady_clock::now();
        const double operations = SpinWidest();
        speed = operations / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(speeds);
    std::printf("{\"gflops\": %.1f}\n", speeds[speeds.size() / 2]);
}
