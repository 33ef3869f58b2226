#include "Learners/LearnerState.h"

#include <algorithm>

namespace lockstep
{
const std::vector<LearnerState::Piece>& LearnerState::Pieces()
{
    if (m_isAllocated)
        return m_pieces;
    std::vector<Piece> pieces = m_sharding ? m_sharding->OwnPieces() : std::vector<Piece>();
    for (size_t i = 0; !m_sharding && i < m_parameters.size(); ++i)
        pieces.push_back({i, {0, m_parameters[i].Shape().TotalSize()}});
    std::ranges::stable_sort(pieces, {}, &Piece::parameter);
    for (Piece& piece : pieces)
    {
        const NDArrayView& weights = *m_parameters[piece.parameter].Value();
        piece.memory =
            Storage::Zeros(m_blocks * piece.elements.Size() * DataTypeSize(weights.GetDataType()), weights.Device());
    }
    m_isAllocated = true;
    return m_pieces = std::move(pieces);
}

void LearnerState::Forget()
{
    m_pieces.clear();
    m_isAllocated = m_isShared = false;
}

void LearnerState::Shard(const std::shared_ptr<const Sharding>& sharding)
{
    if (sharding == m_sharding && !m_isShared)
        return;
    const Whole whole = m_isAllocated ? Collect() : Whole();
    Forget();
    m_sharding = sharding;
    if (whole.empty())
        return;
    std::vector<Place> places;
    std::ranges::transform(whole, std::back_inserter(places), &Storage::Start);
    Assign(places);
}

void LearnerState::Share(const Whole& whole, std::span<const Range> own, bool holdsZeros)
{
    if (m_isShared && m_pieces.front().memory == whole.front())
        return;
    const Whole before = m_isAllocated ? Collect() : Whole();
    Forget();
    m_sharding = nullptr;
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

LearnerState::Whole LearnerState::Collect()
{
    if (m_sharding)
        return m_sharding->Gather(*this);
    Whole whole;
    std::ranges::transform(Pieces(), std::back_inserter(whole), &Piece::memory);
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
