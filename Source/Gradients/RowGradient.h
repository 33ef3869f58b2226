// The gradient of a table, such as an embedding, as a list of the rows that a minibatch has used.
#pragma once

#include "Backends/Backend.h"

namespace lockstep
{
class RowGradient
{
public:
    /// `size` is the number of elements in the whole table.
    RowGradient(DataType element, size_t size, const DeviceDescriptor& device)
        : m_element(element), m_size(size), m_mergedIndices(device), m_mergedRows(device), m_scratch(device)
    {
    }

    /// A row may be listed several times, and then its gradient is the sum.
    const RowList& Listed() const { return m_listed; }

    /// Empties the list. The width of a row may be 0 if it is not known and no row will be added.
    void Reset(size_t width) { m_listed = {m_element, width, 0, m_listed.indices, m_listed.rows}; }

    /// Lists `count` more rows, which the caller must fill in.
    RowList Extend(size_t count);

    /// Returns the same gradient with no row listed twice. The result is valid until the next call.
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

/// Copies the indices and the rows. Both lists must have the same width, and `to` must be long enough.
void CopyRows(const RowList& to, const RowList& from, const DeviceDescriptor& device);
} // namespace lockstep
