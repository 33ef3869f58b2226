// A loop for each elementwise op, compiled for several instruction sets.
#pragma once

#include "Kernels/ElementOps.h"

#include <array>

namespace lockstep::cpu
{
/// As it goes, a loop fetches as many elements from `ahead` into the cache.
template <typename T>
using ElementLoop = void (*)(const T* a, const T* b, const T* c, T* result, size_t count, const T* ahead);

template <typename T>
using ElementLoops = std::array<ElementLoop<T>, ElementOpCount>;

template <typename T>
const ElementLoops<T>& FastestElementLoops();
} // namespace lockstep::cpu
