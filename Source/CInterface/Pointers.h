// Checks of the pointers that a caller of the C interface passes.
#pragma once

#include "CNTKLibraryC.h"

#include <span>
#include <stdexcept>
#include <string>

namespace lockstep
{
struct NullPointer : std::invalid_argument
{
    NullPointer(const std::string& name, int32_t status) : invalid_argument("'" + name + "' is null"), code(status) {}

    int32_t code;
};

template <typename T>
T& Required(T* pointer, const char* name, int32_t status = CNTK_ERROR_NULL_POINTER)
{
    if (!pointer)
        throw NullPointer(name, status);
    return *pointer;
}

/// An empty array may be null.
template <typename T>
std::span<T> RequiredArray(T* first, size_t count, const char* name)
{
    return {count == 0 ? nullptr : &Required(first, name), count};
}
} // namespace lockstep
