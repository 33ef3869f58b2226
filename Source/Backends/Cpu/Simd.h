// The inner loops, compiled for several instruction sets and chosen at run time.
#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu
{
template <typename T>
struct SimdLoops
{
    using Fold = void (*)(const T* values, size_t count, double* totals);

    /// By ReduceOp. One folds all values into one total, and the other each value into its own.
    std::array<Fold, 3> foldIntoOne;
    std::array<Fold, 3> foldIntoEach;

    /// These take one image. The gradient needs `channels` elements of scratch.
    void (*pool)(const ir::Pool& pool, size_t channels, const T* image, T* result);
    void (*poolGradient)(const ir::Pool& pool, size_t channels, const T* image, const T* resultGradient,
                         T* imageGradient, T* scratch);
};

template <typename T>
const SimdLoops<T>& Simd();
} // namespace lockstep::cpu
