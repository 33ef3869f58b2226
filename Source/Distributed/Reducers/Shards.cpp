#include "Distributed/Reducers/Shards.h"

#include "Distributed/ObjectCollectives.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// A parameter of this size gets a segment of its own, because two more collective calls then cost less than a copy.
constexpr size_t LargeParameterBytes = size_t{256} << 10;
} // namespace

Shards::Shards(ProcessGroup group, std::vector<Parameter> parameters, const std::vector<compiler::Bucket>& buckets)
    : m_group(std::move(group)), m_parameters(std::move(parameters)), m_owners(m_parameters.size())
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
    const auto sliceOf = [&](size_t rank) {
        return Range{elements.begin + rank * share, elements.begin + (rank + 1) * share};
    };
    for (size_t rank = 0; rank < m_group.Size(); ++rank)
        for (const Piece& piece : PiecesIn(bucket, sliceOf(rank)))
            m_owners[piece.parameter].emplace_back(rank, piece.elements);
    const Range slice = sliceOf(m_group.Rank());
    Segment segment{elements, slice, PiecesIn(bucket, slice), PiecesIn(bucket, {elements.begin, slice.begin}), {}};
    std::ranges::copy(PiecesIn(bucket, {slice.end, elements.end}), std::back_inserter(segment.others));
    if (all.front().elements.Size() == elements.Size())
        segment.whole = all.front();
    m_segments.back().push_back(std::move(segment));
}

void Shards::GatherGradients(const GradientBuckets& sums, const WaitContext& wait) const
{
    for (size_t bucket = 0; bucket < m_segments.size(); ++bucket)
    {
        if (sums.RowsOf(sums.Buckets()[bucket].members.front().gradient))
            continue; // Every rank has all the rows.
        const size_t width = DataTypeSize(sums.Buckets()[bucket].element);
        for (const Segment& segment : m_segments[bucket])
            GatherSlices(segment, sums.BucketMemory(bucket) + segment.elements.begin * width, sums.Device(), width,
                         wait);
    }
}

void Shards::GatherSlices(const Segment& segment, std::byte* start, const DeviceDescriptor& device, size_t width,
                          const WaitContext& wait) const
{
    const std::span all(start, segment.elements.Size() * width);
    const size_t share = segment.slice.Size() * width;
    m_group.CollectivesFor(device).AllGather(all.subspan(m_group.Rank() * share, share), all, wait);
}

void Shards::GatherWeights(const GradientBuckets& spent, const WaitContext& wait)
{
    const DeviceDescriptor& device = spent.Device();
    for (size_t bucket = 0; bucket < m_segments.size(); ++bucket)
    {
        if (spent.RowsOf(spent.Buckets()[bucket].members.front().gradient))
            continue; // The gradient came as rows, and every rank has updated all of those.
        const size_t width = DataTypeSize(spent.Buckets()[bucket].element);
        const auto inBucket = [&](size_t offset) { return spent.BucketMemory(bucket) + offset * width; };
        const auto weightsOf = [&](const Piece& piece) {
            return WritableBytesOf(*m_parameters[piece.parameter].Value()) + piece.elements.begin * width;
        };
        for (const Segment& segment : m_segments[bucket])
        {
            if (segment.whole)
            {
                GatherSlices(segment, weightsOf(*segment.whole), device, width, wait);
                continue;
            }
            for (const Piece& piece : segment.own)
                CopyBytes({inBucket(piece.offset), device}, {weightsOf(piece), device}, piece.elements.Size() * width);
            GatherSlices(segment, inBucket(segment.elements.begin), device, width, wait);
            for (const Piece& piece : segment.others)
                CopyBytes({weightsOf(piece), device}, {inBucket(piece.offset), device}, piece.elements.Size() * width);
        }
    }
    for (Parameter& parameter : m_parameters)
        parameter.RecordValueUpdate();
}

std::vector<LearnerState::Piece> Shards::OwnPieces() const
{
    std::vector<LearnerState::Piece> pieces;
    for (const std::vector<Segment>& segments : m_segments)
        for (const Segment& segment : segments)
            for (const Piece& piece : segment.own)
                pieces.push_back({piece.parameter, piece.elements});
    return pieces;
}

void Shards::Complete(size_t parameter, Range elements, std::byte* memory) const
{
    const size_t width = DataTypeSize(m_parameters[parameter].GetDataType());
    for (const auto& [rank, owned] : m_owners[parameter])
        if (const Range part{std::max(owned.begin, elements.begin), std::min(owned.end, elements.end)};
            part.begin < part.end)
            m_group.collectives->Broadcast({memory + (part.begin - elements.begin) * width, part.Size() * width}, rank,
                                           m_group.WaitContextFor("saving the state of a sharded learner"));
}

LearnerState::Whole Shards::Gather(LearnerState& state) const
{
    constexpr const char* activity = "CreateCheckpoint of a sharded learner";
    const size_t blocks = state.Blocks();
    const auto widthOf = [&](size_t parameter) { return DataTypeSize(m_parameters[parameter].GetDataType()); };
    const auto segmentWidth = [&](const Segment& segment) {
        return widthOf((segment.own.empty() ? segment.others : segment.own).front().parameter);
    };
    LearnerState::Whole whole;
    const auto inWhole = [&](size_t parameter, size_t block, Range elements) {
        return whole[parameter]->Data() +
               (block * m_parameters[parameter].Shape().TotalSize() + elements.begin) * widthOf(parameter);
    };

    // Everything that can fail on a single rank, such as an allocation, is done before the exchange starts.
    Workspace buffer;
    SucceedTogether(m_group, activity, [&] {
        for (const Parameter& parameter : m_parameters)
            whole.push_back(std::make_shared<Storage>(blocks * ByteSize(parameter.GetDataType(), parameter.Shape())));
        for (size_t bucket = 0; blocks != 0 && bucket < m_segments.size(); ++bucket)
            for (const Segment& segment : m_segments[bucket])
                buffer.Reserve(segment.elements.Size() * segmentWidth(segment));
        for (const auto& [parameter, elements, memory] : state.Pieces())
        {
            const size_t bytes = elements.Size() * widthOf(parameter);
            for (size_t block = 0; block < blocks; ++block)
                CopyBytes({inWhole(parameter, block, elements)}, {memory->Data() + block * bytes, memory->Device()},
                          bytes);
        }
    });

    const auto gather = [&](const Segment& segment, size_t block) {
        const size_t width = segmentWidth(segment);
        const std::span all(buffer.Data(), segment.elements.Size() * width);
        const auto inBuffer = [&](size_t offset) { return all.data() + (offset - segment.elements.begin) * width; };
        const std::span own(inBuffer(segment.slice.begin), segment.slice.Size() * width);
        std::ranges::fill(own, std::byte{0});
        for (const auto& [parameter, elements, offset] : segment.own)
            std::copy_n(inWhole(parameter, block, elements), elements.Size() * width, inBuffer(offset));
        m_group.collectives->AllGather(own, all, m_group.WaitContextFor(activity));
        for (const auto& [parameter, elements, offset] : segment.others)
            std::copy_n(inBuffer(offset), elements.Size() * width, inWhole(parameter, block, elements));
    };
    for (const std::vector<Segment>& segments : m_segments)
        for (const Segment& segment : segments)
            for (size_t block = 0; block < blocks; ++block)
                gather(segment, block);
    return whole;
}
} // namespace lockstep
