#include "Gradients/RowGradient.h"

#include "Runtime/Execution.h"

#include <bit>

namespace lockstep
{
namespace
{
// The number of rows varies from step to step, so the memory grows to a power of two.
std::byte* Grown(std::unique_ptr<Storage>& storage, const DeviceDescriptor& device, size_t kept, size_t needed)
{
    if (!storage || storage->Bytes() < needed)
    {
        auto larger = std::make_unique<Storage>(std::bit_ceil(needed), device);
        if (storage)
            CopyBytes(larger->Start(), storage->Start(), kept);
        storage = std::move(larger);
    }
    return storage->Data();
}
} // namespace

RowList RowGradient::Extend(size_t count)
{
    const DeviceDescriptor& device = m_scratch.Device();
    const size_t before = m_listed.count;
    const size_t after = before + count;
    m_listed.indices =
        reinterpret_cast<double*>(Grown(m_indices, device, before * sizeof(double), after * sizeof(double)));
    m_listed.rows = Grown(m_rows, device, before * m_listed.RowBytes(), after * m_listed.RowBytes());
    m_listed.count = after;
    return m_listed.Part(before, count);
}

RowList RowGradient::Merged()
{
    RowList merged = m_listed;
    if (merged.count == 0)
        return merged;
    merged.indices = m_mergedIndices.Reserve<double>(std::bit_ceil(merged.count));
    merged.rows = m_mergedRows.Reserve(std::bit_ceil(merged.Bytes()));
    merged.count =
        BackendFor(m_scratch.Device()).Gradients().MergeRows(m_listed, m_size / merged.width, merged, m_scratch);
    return merged;
}

void CopyRows(const RowList& to, const RowList& from, const DeviceDescriptor& device)
{
    CopyBytes({to.indices, device}, {from.indices, device}, from.count * sizeof(double));
    CopyBytes({to.rows, device}, {from.rows, device}, from.Bytes());
}
} // namespace lockstep
