// What training does to gradients between the backward pass and the update.
#pragma once

#include "Tensor/Elements.h"

#include <cstdint>

namespace lockstep
{
/// Some rows of a table. An index is rounded down, and one that is out of range names no row.
struct RowList
{
    DataType element = DataType::Float;
    size_t width = 0;
    size_t count = 0;
    double* indices = nullptr;
    std::byte* rows = nullptr;

    size_t RowBytes() const { return width * DataTypeSize(element); }
    size_t Bytes() const { return count * RowBytes(); }
    RowList Part(size_t first, size_t size) const
    {
        return {element, width, size, indices + first, rows + first * RowBytes()};
    }
};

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

    /// Adds up the rows that have the same index, in the order of the list, and returns how long that makes `merged`.
    /// A GPU cannot tell without a wait, so there it is as long as `listed`, with zeros at the index -1 in the gaps.
    virtual size_t MergeRows(const RowList& listed, size_t tableRows, const RowList& merged,
                             Workspace& scratch) const = 0;

    /// Copy between a table and a list with merged indices. A gap reads as zeros.
    virtual void ReadRows(const void* table, const RowList& list) const = 0;
    virtual void WriteRows(const RowList& list, void* table) const = 0;
};

const GradientKernels& CpuGradientKernels();
} // namespace lockstep
