// What training does to gradients between the backward pass and the update.
#pragma once

#include "Tensor/Elements.h"

#include <cstdint>

namespace lockstep
{
/// All memory is on the device, and nothing waits for a GPU.
class GradientKernels
{
public:
    static const GradientKernels& Of(const DeviceDescriptor& device);

    virtual ~GradientKernels() = default;

    /// Rounds to the nearest bfloat16, and to the even one of two.
    virtual void Compress(DataType element, size_t count, const void* from, uint16_t* to) const = 0;
    virtual void Expand(DataType element, size_t count, const uint16_t* from, void* to) const = 0;

    /// If any element is infinite or NaN, each of the two marks that is still 0 becomes `step`.
    virtual void MarkNonFinite(DataType element, size_t count, const void* data, uint64_t step, uint64_t* mark,
                               uint64_t* sharedMark) const = 0;
};

const GradientKernels& CpuGradientKernels();
} // namespace lockstep
