#include "Distributed/SamplePositions.h"

#include "Distributed/MergeCoordinator.h"

#include <algorithm>

namespace lockstep
{
SamplePositions::Placement SamplePositions::Place(const SampleOrigin* origin, size_t samples)
{
    if (samples != 0)
        m_isHandFed = !origin;
    if (!origin && !m_isHandFed)
    {
        // This may be a reader's empty share, passed as null values, in which case no peer is exchanging counts. So the
        // round is put off until this rank knows that the program's samples do not come from a reader.
        ++m_roundsOwed;
        return {};
    }
    if (!origin)
    {
        for (; m_roundsOwed != 0; --m_roundsOwed)
            Exchange(0, false);
        return Exchange(samples, false);
    }

    // A new source starts at position 0 again, but its samples must not get the old source's dropout masks. The offset
    // depends only on what the ranks agreed at the last update, because a rank with an empty share may not see this
    // minibatch.
    const bool hasRestarted = origin->minibatch.begin + m_agreed.readerOffset < m_agreed.next;
    const size_t offset = hasRestarted ? m_agreed.next : m_agreed.readerOffset;
    m_own.CatchUp({origin->minibatch.end + offset, offset});
    return {origin->minibatch.begin + offset, offset};
}

void SamplePositions::JoinUntilUpdate()
{
    do
        Exchange(0, true);
    while (!std::ranges::all_of(m_reports, &Report::isAtUpdate));
    m_agreed = m_own;
    m_roundsOwed = 0;
}

void SamplePositions::Resume(const Progress& progress)
{
    m_agreed = m_own = progress;
    m_roundsOwed = 0;
}

SamplePositions::Placement SamplePositions::Exchange(size_t samples, bool isAtUpdate)
{
    const Report own{samples, m_own, isAtUpdate};
    const bool exchanges = m_group.HasPeers() && !m_isAlone;
    if (exchanges)
    {
        constexpr const char* activity = "the exchange of sample counts of TrainMinibatch or Update";
        MergeCoordinator::Await(m_group, activity);
        m_group.collectives->AllGatherInto(m_reports, own, m_group.WaitContextFor(activity));
    }
    else
        m_reports.assign(1, own);

    for (const Report& report : m_reports)
        m_own.CatchUp(report.progress);
    Placement placement{m_own.next, m_own.next + m_shift};
    for (size_t rank = 0; rank < m_reports.size(); m_own.next += m_reports[rank++].samples)
        if (exchanges && rank == m_group.Rank())
            placement.offset = m_own.next;
    return placement;
}
} // namespace lockstep
