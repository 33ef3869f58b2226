#include "Training/SamplePositions.h"

#include <algorithm>

namespace lockstep
{
SamplePositions::Placement SamplePositions::Place(const SampleOrigin* origin, size_t samples)
{
    if (!origin)
        return Exchange(samples, false);
    // A new source starts at 0 again, but its samples must not get the masks of the old one.
    if (origin->minibatch.begin + m_readerOffset < m_next)
        m_readerOffset = m_next - origin->minibatch.begin;
    m_next = origin->minibatch.end + m_readerOffset;
    return {origin->minibatch.begin + m_readerOffset, m_readerOffset};
}

void SamplePositions::Settle()
{
    do
        Exchange(0, true);
    while (!std::ranges::all_of(m_reports, &Report::hasSettled));
}

SamplePositions::Placement SamplePositions::Exchange(size_t samples, bool hasSettled)
{
    const Report own{samples, m_next, hasSettled};
    if (m_team.HasPeers())
        m_team.collectives->AllGatherInto(m_reports, own, m_team.For("the exchange of sample counts"));
    else
        m_reports.assign(1, own);

    // A rank whose share of a reader's minibatch was empty may not have seen how far that minibatch went.
    m_next = std::ranges::max(m_reports, {}, &Report::next).next;
    Placement placement{m_next, m_next};
    for (size_t rank = 0; rank < m_reports.size(); m_next += m_reports[rank++].samples)
        if (m_team.HasPeers() && rank == m_team.collectives->Rank())
            placement.offset = m_next;
    return placement;
}
} // namespace lockstep
