#include "Distributed/Reducers/RowExchange.h"

#include <algorithm>
#include <bit>

namespace lockstep
{
bool RowExchange::TryToSum(RowGradient* own, size_t tableSize, bool compresses, const ProcessGroup& group,
                           const DeviceDescriptor& device, const WaitContext& wait)
{
    const RowList merged = own ? own->Merged() : RowList();
    group.collectives->AllGatherInto(m_offers, Offer{own ? merged.count : SIZE_MAX, merged.width}, wait);
    const Offer longest = std::ranges::max(m_offers, {}, &Offer::count);
    const auto hasOtherWidth = [&](const Offer& offer) { return offer.count != 0 && offer.width != longest.width; };
    if (!own || longest.count == SIZE_MAX || std::ranges::any_of(m_offers, hasOtherWidth))
        return false;
    if (longest.count == 0)
        return true;

    // A rank sends its rows to each of the N - 1 others, but only 2 (N - 1) / N of a whole table.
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
    GradientKernels::Of(device).Compress(all.element, size, share.rows, wire + group.Rank() * size);
    gather(wire, size * sizeof(uint16_t));
    GradientKernels::Of(device).Expand(all.element, group.Size() * size, wire, all.rows);
    return true;
}
} // namespace lockstep
