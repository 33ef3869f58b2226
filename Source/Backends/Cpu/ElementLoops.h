// A loop for each elementwise op, compiled for several instruction sets.
#pragma once

#include "Kernels/ElementOps.h"

#include <array>

namespace lockstep::cpu
{
/// Applies one op to `count` elements. While it runs, it prefetches the same number of elements from `ahead`.
template <typename T>
using ElementLoop = void (*)(const T* a, const T* b, const T* c, T* result, size_t count, const T* ahead);

template <typename T>
using ElementLoops = std::array<ElementLoop<T>, ElementOpCount>;

/// Returns the loops for the best instruction set that this processor has.
template <typename T>
const ElementLoops<T>& FastestElementLoops();
} // namespace lockstep::cpu
