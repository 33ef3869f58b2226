#include "Tensor/SequenceLayout.h"

#include "Base/Errors.h"

#include <algorithm>
#include <numeric>

namespace lockstep
{
namespace
{
size_t MaskedLength(const CNTK::NDMask& mask, size_t steps, size_t sequence)
{
    const CNTK::MaskKind* first = mask.DataBuffer() + sequence * steps;
    const CNTK::MaskKind* padding = std::find(first, first + steps, CNTK::MaskKind::Invalid);
    if (std::any_of(padding, first + steps, [](CNTK::MaskKind kind) { return kind != CNTK::MaskKind::Invalid; }))
        ThrowInvalidArgument("the mask of sequence {} has a hole: only the end of a sequence may be invalid", sequence);
    return static_cast<size_t>(padding - first);
}
} // namespace

void SequenceLayout::Assign(size_t steps, size_t sequences, const CNTK::NDMask* mask)
{
    if (mask && mask->Shape().TotalSize() != steps * sequences)
        ThrowInvalidArgument("a mask of {} entries does not fit {} sequences of {} steps", mask->Shape().TotalSize(),
                             sequences, steps);
    m_lengths.assign(sequences, steps);
    m_byLength.resize(sequences);
    std::iota(m_byLength.begin(), m_byLength.end(), size_t{0});
    if (mask)
    {
        for (size_t sequence = 0; sequence < sequences; ++sequence)
            m_lengths[sequence] = MaskedLength(*mask, steps, sequence);
        std::ranges::sort(m_byLength,
                          [&](size_t a, size_t b) { return std::pair(m_lengths[b], a) < std::pair(m_lengths[a], b); });
    }
    m_ranks.resize(sequences);
    for (size_t rank = 0; rank < sequences; ++rank)
        m_ranks[m_byLength[rank]] = rank;

    m_stepStarts.assign(steps + 1, 0);
    size_t alive = sequences;
    for (size_t step = 0; step < steps; ++step)
    {
        while (alive > 0 && m_lengths[m_byLength[alive - 1]] <= step)
            --alive;
        m_stepStarts[step + 1] = m_stepStarts[step] + alive;
    }
}

CNTK::NDMaskPtr SequenceLayout::Mask() const
{
    if (!IsRagged())
        return nullptr;
    auto mask = std::make_shared<CNTK::NDMask>(CNTK::NDShape{Steps(), Sequences()});
    for (size_t sequence = 0; sequence < Sequences(); ++sequence)
    {
        mask->MarkSequenceBegin({0, sequence});
        mask->InvalidateSection({Length(sequence), sequence}, {CNTK::NDShape::InferredDimension, 1});
    }
    return mask;
}
} // namespace lockstep
