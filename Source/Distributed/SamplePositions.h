// Numbers the samples of a training run alike at any rank count, for random operators.
#pragma once

#include "Distributed/Communicators/Communicator.h"
#include "Tensor/SampleOrigin.h"

namespace lockstep
{
/// Ranks may call ComputeGradients different numbers of times before an update. So counts travel in rounds, and a rank
/// that has reached its update keeps answering with 0 until all have.
class SamplePositions
{
public:
    struct Placement
    {
        size_t minibatchStart;
        size_t offset; ///< To add to a reader's positions, or else the position of this rank's first sample.
    };

    explicit SamplePositions(ProcessGroup group) : m_group(std::move(group)) {}

    /// Communicates only without an `origin`. Lower ranks then come first.
    Placement Place(const SampleOrigin* origin, size_t samples);

    /// For a rank without samples that knows its peers to be placing some by hand.
    void Answer() { Exchange(0, false); }

    /// Before each update.
    void Settle();

    /// While ranks are alone, nothing is exchanged.
    /// `shift` is added to the positions of values that have none of their own.
    void SetAlone(bool isAlone, size_t shift = 0)
    {
        m_isAlone = isAlone;
        m_shift = shift;
    }

    /// For the message if a rank is late.
    void SetStep(size_t step) { m_group.step = step; }

    /// The whole state between two updates.
    struct Progress
    {
        size_t next = 0;
        size_t readerOffset = 0;

        void CatchUp(const Progress& other)
        {
            next = std::max(next, other.next);
            readerOffset = std::max(readerOffset, other.readerOffset);
        }
    };

    const Progress& Agreed() const { return m_agreed; }
    void Resume(const Progress& progress);

private:
    struct Report
    {
        size_t samples;
        Progress progress;
        bool hasSettled;
    };

    Placement Exchange(size_t samples, bool hasSettled);

    ProcessGroup m_group;
    Progress m_agreed;
    Progress m_own;
    bool m_isAlone = false;
    size_t m_shift = 0;
    bool m_isHandFed = false;
    size_t m_roundsOwed = 0;
    std::vector<Report> m_reports;
};
} // namespace lockstep
