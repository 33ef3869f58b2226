#include "Distributed/Reducers/RowExchange.h"

#include "Runtime/Execution.h"

#include <algorithm>
#include <bit>

namespace lockstep
{
bool RowExchange::TryToSum(RowGradient* own, size_t tableSize, bool compresses, const ProcessGroup& group,
                           const DeviceDescriptor& device, const WaitContext& wait)
{
    const RowList merged = own ? own->Merged() : RowList();
    group.collectives->AllGatherInto(m_sizes, ListSize{own ? merged.count : SIZE_MAX, merged.width}, wait);
    const ListSize longest = std::ranges::max(m_sizes, {}, &ListSize::count);
    const auto hasOtherWidth = [&](const ListSize& size) { return size.count != 0 && size.width != longest.width; };
    if (!own || longest.count == SIZE_MAX || std::ranges::any_of(m_sizes, hasOtherWidth))
        return false;
    if (longest.count == 0)
        return true;

    // A rank sends its rows to each of the N - 1 other ranks, whereas an all-reduce sends 2 (N - 1) / N times the
    // table.
    const size_t elementBytes = compresses ? sizeof(uint16_t) : DataTypeSize(merged.element);
    if (group.Size() * longest.count * (longest.width * elementBytes + sizeof(double)) >= 2 * tableSize * elementBytes)
        return false;

    // Shorter lists are filled up with zeros for row 0. Every rank then adds up the same list in the same order.
    own->Reset(longest.width);
    const RowList all = own->Extend(group.Size() * longest.count);
    const RowList share = all.Part(group.Rank() * longest.count, longest.count);
    const RowList filler = share.Part(merged.count, share.count - merged.count);
    CopyRows(share, merged, device);
    ZeroBytes({filler.indices, device}, filler.count * sizeof(double));
    ZeroBytes({filler.rows, device}, filler.Bytes());

    const auto gather = [&](void* start, size_t bytesEach) {
        const std::span bytes(static_cast<std::byte*>(start), group.Size() * bytesEach);
        group.CollectivesFor(device).AllGather(bytes.subspan(group.Rank() * bytesEach, bytesEach), bytes, wait);
    };
    gather(all.indices, share.count * sizeof(double));
    if (!compresses)
    {
        gather(all.rows, share.Bytes());
        return true;
    }
    const size_t size = share.count * share.width;
    auto* wire = (m_compressed ? *m_compressed : m_compressed.emplace(device))
                     .Reserve<uint16_t>(std::bit_ceil(group.Size() * size));
    BackendFor(device).Gradients().Compress(all.element, size, share.rows, wire + group.Rank() * size);
    gather(wire, size * sizeof(uint16_t));
    BackendFor(device).Gradients().Expand(all.element, group.Size() * size, wire, all.rows);
    return true;
}
} // namespace lockstep
