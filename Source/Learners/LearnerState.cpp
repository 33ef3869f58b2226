#include "Learners/LearnerState.h"

#include "Distributed/Agreement.h"

#include <algorithm>

namespace lockstep
{
LearnerState::Piece LearnerState::NewPiece(size_t parameter, Range elements) const
{
    const Parameter& owner = m_parameters[parameter];
    return {parameter, elements,
            Storage::Zeros(m_blocks * elements.Size() * DataTypeSize(owner.GetDataType()), owner.Value()->Device())};
}

const std::vector<LearnerState::Piece>& LearnerState::Pieces()
{
    if (m_isAllocated)
        return m_pieces;
    std::vector<Piece> pieces;
    for (size_t i = 0; !m_shards && i < m_parameters.size(); ++i)
        pieces.push_back(NewPiece(i, {0, m_parameters[i].Shape().TotalSize()}));
    for (size_t bucket = 0; m_shards && bucket < m_shards->BucketCount(); ++bucket)
        for (const Shards::Segment& segment : m_shards->SegmentsOf(bucket))
            for (const Shards::Piece& piece : segment.own)
                pieces.push_back(NewPiece(piece.parameter, piece.elements));
    std::ranges::stable_sort(pieces, {}, &Piece::parameter);
    m_isAllocated = true;
    return m_pieces = std::move(pieces);
}

void LearnerState::Forget()
{
    m_pieces.clear();
    m_isAllocated = m_isShared = false;
}

void LearnerState::Divide(const std::shared_ptr<const Shards>& shards)
{
    if (shards == m_shards && !m_isShared)
        return;
    const std::vector<std::shared_ptr<Storage>> whole =
        m_isAllocated ? Whole() : std::vector<std::shared_ptr<Storage>>();
    Forget();
    m_shards = shards;
    if (whole.empty())
        return;
    std::vector<Place> places;
    std::ranges::transform(whole, std::back_inserter(places), &Storage::Start);
    Assign(places);
}

void LearnerState::Share(const std::vector<std::shared_ptr<Storage>>& whole, std::span<const Range> own,
                         bool holdsZeros)
{
    if (m_isShared && m_pieces.front().memory == whole.front())
        return;
    const std::vector<std::shared_ptr<Storage>> before =
        m_isAllocated ? Whole() : std::vector<std::shared_ptr<Storage>>();
    Forget();
    m_shards = nullptr;
    for (size_t i = 0; i < m_parameters.size(); ++i)
    {
        const size_t width = DataTypeSize(m_parameters[i].GetDataType());
        const size_t count = m_parameters[i].Shape().TotalSize();
        for (size_t block = 0; block < m_blocks; ++block)
        {
            const size_t offset = (block * count + own[i].begin) * width;
            if (!before.empty())
                CopyBytes({whole[i]->Data() + offset}, {before[i]->Data() + offset}, own[i].Size() * width);
            else if (!holdsZeros)
                ZeroBytes({whole[i]->Data() + offset}, own[i].Size() * width);
        }
        m_pieces.push_back({i, {0, count}, whole[i]});
    }
    m_isAllocated = m_isShared = true;
}

std::vector<std::shared_ptr<Storage>> LearnerState::Whole()
{
    if (m_shards)
        return Gather();
    std::vector<std::shared_ptr<Storage>> whole;
    std::ranges::transform(Pieces(), std::back_inserter(whole), &Piece::memory);
    return whole;
}

std::vector<std::shared_ptr<Storage>> LearnerState::Gather()
{
    constexpr const char* activity = "CreateCheckpoint of a sharded learner";
    const ProcessGroup& group = m_shards->Group();
    const auto widthOf = [&](size_t parameter) { return DataTypeSize(m_parameters[parameter].GetDataType()); };
    const auto segmentWidth = [&](const Shards::Segment& segment) {
        return widthOf((segment.own.empty() ? segment.others : segment.own).front().parameter);
    };
    std::vector<std::shared_ptr<Storage>> whole;
    const auto inWhole = [&](size_t parameter, size_t block, Range elements) {
        return whole[parameter]->Data() +
               (block * m_parameters[parameter].Shape().TotalSize() + elements.begin) * widthOf(parameter);
    };

    // Whatever can fail on one rank comes before the exchange.
    Workspace buffer;
    SucceedTogether(group, activity, [&] {
        for (const Parameter& parameter : m_parameters)
            whole.push_back(std::make_shared<Storage>(m_blocks * ByteSize(parameter.GetDataType(), parameter.Shape())));
        for (size_t bucket = 0; m_blocks != 0 && bucket < m_shards->BucketCount(); ++bucket)
            for (const Shards::Segment& segment : m_shards->SegmentsOf(bucket))
                buffer.Reserve(segment.elements.Size() * segmentWidth(segment));
        for (const auto& [parameter, elements, memory] : Pieces())
        {
            const size_t bytes = elements.Size() * widthOf(parameter);
            for (size_t block = 0; block < m_blocks; ++block)
                CopyBytes({inWhole(parameter, block, elements)}, {memory->Data() + block * bytes, memory->Device()},
                          bytes);
        }
    });

    const auto gather = [&](const Shards::Segment& segment, size_t block) {
        const size_t width = segmentWidth(segment);
        const std::span all(buffer.Data(), segment.elements.Size() * width);
        const auto inBuffer = [&](size_t offset) { return all.data() + (offset - segment.elements.begin) * width; };
        const std::span own(inBuffer(segment.slice.begin), segment.slice.Size() * width);
        std::ranges::fill(own, std::byte{0});
        for (const auto& [parameter, elements, offset] : segment.own)
            std::copy_n(inWhole(parameter, block, elements), elements.Size() * width, inBuffer(offset));
        group.collectives->AllGather(own, all, group.For(activity));
        for (const auto& [parameter, elements, offset] : segment.others)
            std::copy_n(inBuffer(offset), elements.Size() * width, inWhole(parameter, block, elements));
    };
    for (size_t bucket = 0; bucket < m_shards->BucketCount(); ++bucket)
        for (const Shards::Segment& segment : m_shards->SegmentsOf(bucket))
            for (size_t block = 0; block < m_blocks; ++block)
                gather(segment, block);
    return whole;
}

void LearnerState::Assign(const std::vector<Place>& whole)
{
    if (m_isShared)
        Forget();
    for (const auto& [parameter, elements, memory] : Pieces())
    {
        const size_t width = DataTypeSize(m_parameters[parameter].GetDataType());
        const size_t count = m_parameters[parameter].Shape().TotalSize();
        const auto* source = static_cast<const std::byte*>(whole[parameter].memory);
        for (size_t block = 0; block < m_blocks; ++block)
            CopyBytes({memory->Data() + block * elements.Size() * width, memory->Device()},
                      {source + (block * count + elements.begin) * width, whole[parameter].device},
                      elements.Size() * width);
    }
}

void LearnerState::Clear()
{
    if (m_isShared)
        Forget();
    for (const Piece& piece : m_pieces)
        piece.memory->Clear();
}
} // namespace lockstep
