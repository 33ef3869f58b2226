// The gradient of a table, such as an embedding, as a list of the rows that a minibatch has used.
#pragma once

#include "Backends/GradientKernels.h"

namespace lockstep
{
class RowGradient
{
public:
    /// For a table of `size` elements.
    RowGradient(DataType element, size_t size, const DeviceDescriptor& device)
        : m_element(element), m_size(size), m_mergedIndices(device), m_mergedRows(device), m_scratch(device)
    {
    }

    /// A row may be listed several times, and then its gradient is the sum.
    const RowList& Listed() const { return m_listed; }

    /// Starts again without rows. Then the width may be 0, for one that is not known.
    void Reset(size_t width) { m_listed = {m_element, width, 0, m_listed.indices, m_listed.rows}; }

    /// Lists `count` more rows, which the caller must fill in.
    RowList Extend(size_t count);

    /// The same sums with no row listed twice. It lasts until the next call.
    RowList Merged();

private:
    DataType m_element;
    size_t m_size;
    RowList m_listed{m_element};
    std::unique_ptr<Storage> m_indices;
    std::unique_ptr<Storage> m_rows;
    Workspace m_mergedIndices;
    Workspace m_mergedRows;
    Workspace m_scratch;
};

/// Both have the same width, and `to` has room.
void CopyRows(const RowList& to, const RowList& from, const DeviceDescriptor& device);
} // namespace lockstep
