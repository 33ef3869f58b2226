// A loop for each elementwise op, compiled for several instruction sets.
#pragma once

#include "Kernels/ElementOps.h"

#include <array>

namespace lockstep::cpu
{
template <typename T>
using ElementLoops = std::array<void (*)(const T* a, const T* b, const T* c, T* result, size_t count), ElementOpCount>;

template <typename T>
const ElementLoops<T>& FastestElementLoops();
} // namespace lockstep::cpu
