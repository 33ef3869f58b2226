#include "Distributed/Reducers/Shards.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// From here on, two more collective calls cost less than a copy.
constexpr size_t LargeParameterBytes = size_t{256} << 10;
} // namespace

Shards::Shards(ProcessGroup group, std::vector<Parameter> parameters, const std::vector<compiler::Bucket>& buckets)
    : m_group(std::move(group)), m_parameters(std::move(parameters))
{
    const size_t ranks = m_group.Size();
    for (const compiler::Bucket& bucket : buckets)
    {
        m_segments.emplace_back();
        size_t done = 0;
        for (const auto [parameter, offset] : bucket.members)
        {
            const size_t count = m_parameters[parameter].Shape().TotalSize();
            const Range bulk{RoundUp(offset, ranks), (offset + count) / ranks * ranks};
            if (count * DataTypeSize(bucket.element) < LargeParameterBytes || bulk.begin >= bulk.end)
                continue;
            AddSegment(bucket, {std::exchange(done, bulk.end), bulk.begin});
            AddSegment(bucket, bulk);
        }
        AddSegment(bucket, {done, bucket.size});
    }
}

std::vector<Shards::Piece> Shards::PiecesIn(const compiler::Bucket& bucket, Range elements) const
{
    std::vector<Piece> pieces;
    for (const auto [parameter, offset] : bucket.members)
    {
        const size_t begin = std::max(offset, elements.begin);
        const size_t end = std::min(offset + m_parameters[parameter].Shape().TotalSize(), elements.end);
        if (begin < end)
            pieces.push_back({parameter, {begin - offset, end - offset}, begin});
    }
    return pieces;
}

void Shards::AddSegment(const compiler::Bucket& bucket, Range elements)
{
    const std::vector<Piece> all = PiecesIn(bucket, elements);
    if (all.empty())
        return;
    const size_t share = elements.Size() / m_group.Size();
    const Range slice{elements.begin + m_group.Rank() * share, elements.begin + (m_group.Rank() + 1) * share};
    Segment segment{elements, slice, PiecesIn(bucket, slice), PiecesIn(bucket, {elements.begin, slice.begin}), {}};
    std::ranges::copy(PiecesIn(bucket, {slice.end, elements.end}), std::back_inserter(segment.others));
    if (all.front().elements.Size() == elements.Size())
        segment.whole = all.front();
    m_segments.back().push_back(std::move(segment));
}

void Shards::GatherGradients(const GradientBuckets& sums, const WaitContext& wait) const
{
    for (size_t bucket = 0; bucket < m_segments.size(); ++bucket)
        for (const Segment& segment : m_segments[bucket])
        {
            const size_t width = DataTypeSize(sums.Buckets()[bucket].element);
            const std::span all(sums.BucketMemory(bucket) + segment.elements.begin * width,
                                segment.elements.Size() * width);
            const size_t share = segment.slice.Size() * width;
            m_group.CollectivesFor(sums.Device()).AllGather(all.subspan(m_group.Rank() * share, share), all, wait);
        }
}

void Shards::GatherWeights(const GradientBuckets& spent, const WaitContext& wait)
{
    const DeviceDescriptor& device = spent.Device();
    DeviceCollectives& collectives = m_group.CollectivesFor(device);
    for (size_t bucket = 0; bucket < m_segments.size(); ++bucket)
    {
        if (spent.RowsOf(spent.Buckets()[bucket].members.front().gradient))
            continue; // Every rank has updated those few rows.
        const size_t width = DataTypeSize(spent.Buckets()[bucket].element);
        const auto inBucket = [&](size_t offset) { return spent.BucketMemory(bucket) + offset * width; };
        const auto weightsOf = [&](const Piece& piece) {
            return WritableBytesOf(*m_parameters[piece.parameter].Value()) + piece.elements.begin * width;
        };
        for (const Segment& segment : m_segments[bucket])
        {
            const auto gatherAt = [&](std::byte* start) {
                const std::span all(start, segment.elements.Size() * width);
                const size_t share = segment.slice.Size() * width;
                collectives.AllGather(all.subspan(m_group.Rank() * share, share), all, wait);
            };
            if (segment.whole)
            {
                gatherAt(weightsOf(*segment.whole));
                continue;
            }
            for (const Piece& piece : segment.own)
                CopyBytes({inBucket(piece.offset), device}, {weightsOf(piece), device}, piece.elements.Size() * width);
            gatherAt(inBucket(segment.elements.begin));
            for (const Piece& piece : segment.others)
                CopyBytes({weightsOf(piece), device}, {inBucket(piece.offset), device}, piece.elements.Size() * width);
        }
    }
    for (Parameter& parameter : m_parameters)
        parameter.RecordValueUpdate();
}
} // namespace lockstep
