// Gives each sample of a training run the same position at any rank count. Random operators draw their numbers from it.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Tensor/SampleOrigin.h"

namespace lockstep
{
/// Ranks may call ComputeGradients different numbers of times before an update. So sample counts are exchanged in
/// rounds, and a rank that has reached its update keeps answering with 0 until all ranks have reached theirs.
class SamplePositions
{
public:
    struct Placement
    {
        size_t minibatchStart;
        size_t offset; ///< What to add to a reader's positions or, without a reader, this rank's first position.
    };

    explicit SamplePositions(ProcessGroup group) : m_group(std::move(group)) {}

    /// Places this rank's samples. A reader's `origin` needs no communication. Without one, the ranks exchange their
    /// counts, and the samples of lower ranks come first.
    Placement Place(const SampleOrigin* origin, size_t samples);

    /// Takes part in one round, on a rank without samples whose peers are known to call Place without an origin.
    void JoinRound() { Exchange(0, false); }

    /// Answers rounds until all ranks have called this. It comes before each update.
    void JoinUntilUpdate();

    /// While `isAlone` is set, nothing is exchanged. `shift` is added to the positions of samples that have no origin.
    void SetAlone(bool isAlone, size_t shift = 0)
    {
        m_isAlone = isAlone;
        m_shift = shift;
    }

    /// Sets the step that a timeout's message names.
    void SetStep(size_t step) { m_group.step = step; }

    /// All the state between two updates, which a checkpoint saves.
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
        bool isAtUpdate;
    };

    Placement Exchange(size_t samples, bool isAtUpdate);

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
