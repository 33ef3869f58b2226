// The kernels that training applies to gradients between the backward pass and the update.
#pragma once

#include "Tensor/Elements.h"

#include <cstdint>

namespace lockstep
{
/// Some rows of a table, with their indices. An index is rounded down, and an index that is out of range is ignored.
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

/// All pointers refer to the device's memory. On a GPU, the functions only queue their work.
class GradientKernels
{
public:
    static const GradientKernels& Of(const DeviceDescriptor& device);

    virtual ~GradientKernels() = default;

    /// Compress rounds to the nearest bfloat16, with ties to even. Expand converts back.
    virtual void Compress(DataType element, size_t count, const void* from, uint16_t* to) const = 0;
    virtual void Expand(DataType element, size_t count, const uint16_t* from, void* to) const = 0;

    /// If any element is infinite or NaN, stores `step` in each of the two marks that is still 0.
    virtual void MarkNonFinite(DataType element, size_t count, const void* data, uint64_t step, uint64_t* mark,
                               uint64_t* sharedMark) const = 0;

    /// Sums the rows that have the same index, in the order of the list, and returns the number of rows in `merged`. A
    /// GPU cannot count them without synchronizing, so there `merged` is as long as `listed`, and its unused rows
    /// (gaps) hold zeros and the index -1.
    virtual size_t MergeRows(const RowList& listed, size_t tableRows, const RowList& merged,
                             Workspace& scratch) const = 0;

    /// These copy between a table and a list from MergeRows. A gap is read as zeros, and is not written.
    virtual void ReadRows(const void* table, const RowList& list) const = 0;
    virtual void WriteRows(const RowList& list, void* table) const = 0;
};

const GradientKernels& CpuGradientKernels();
} // namespace lockstep
