// How a minibatch of sequences is packed into rows, without padding.
#pragma once

#include "Lockstep/NDMask.h"

#include <span>
#include <vector>

namespace lockstep
{
/// Sequences are ranked by falling length and stored time-major, so that each step is a dense block of the sequences
/// that are still alive. A plain batch is the case in which every length is 1.
class SequenceLayout
{
public:
    /// Takes the lengths from `mask`, or makes them all `steps` if it is null. Reuses its memory.
    void Assign(size_t steps, size_t sequences, const CNTK::NDMask* mask);

    void AssignLengths(std::span<const size_t> lengths);

    /// Repeats each step of `source` as often as its row of `counts` says. Fractions add up along a sequence, with a
    /// relative `margin` for their rounding.
    void AssignRepeats(const SequenceLayout& source, std::span<const double> counts, double margin);

    /// Its sequences also go on from the previous minibatch where those of `other` do.
    void ContinueLike(const SequenceLayout& other);

    /// Throws, naming the first difference.
    void RequireLengthsOf(const SequenceLayout& other) const;

    size_t Rows() const { return m_stepStarts.back(); }
    size_t Steps() const { return m_stepStarts.size() - 1; }
    size_t Sequences() const { return m_lengths.size(); }
    size_t Length(size_t sequence) const { return m_lengths[sequence]; }
    size_t RowOf(size_t sequence, size_t step) const { return m_stepStarts[step] + m_ranks[sequence]; }
    size_t StepStart(size_t step) const { return m_stepStarts[step]; }
    size_t RowsAt(size_t step) const { return m_stepStarts[step + 1] - m_stepStarts[step]; }

    /// Less than Steps if a mask pads even the longest sequence.
    size_t Longest() const { return m_lengths.empty() ? 0 : m_lengths[m_byLength.front()]; }
    bool HasSingleSteps() const { return Longest() == 1 && Rows() == Sequences(); }

    /// Whether the sequence began in an earlier minibatch.
    bool Continues(size_t sequence) const { return m_predecessors[sequence] != Begins; }

    /// If so, its index in the previous one. That is its own, unless SetPredecessors says otherwise.
    size_t Predecessor(size_t sequence) const { return m_predecessors[sequence]; }
    void SetPredecessors(std::span<const size_t> predecessors);

    bool AnyContinues() const;

    /// After AssignRepeats, the step of the source that a row repeats.
    size_t Picked(size_t row) const { return m_picked[row]; }

    /// Whether the rows already are in the order of a padded Value, so that no copy is needed.
    bool IsSameAsPadded() const { return !IsRagged() && (Steps() <= 1 || Sequences() <= 1); }

    /// The mask of the padded form, or null if it would say nothing.
    CNTK::NDMaskPtr Mask() const;

    /// Calls `visit(row, index in the padded form)` for every sample.
    void ForEachSample(const auto& visit) const
    {
        for (size_t sequence = 0; sequence < Sequences(); ++sequence)
            for (size_t step = 0; step < Length(sequence); ++step)
                visit(RowOf(sequence, step), sequence * Steps() + step);
    }

    bool operator==(const SequenceLayout& other) const { return m_lengths == other.m_lengths; }

private:
    static constexpr size_t Begins = SIZE_MAX;

    void Arrange(size_t steps);
    bool IsRagged() const { return Rows() != Steps() * Sequences(); }

    std::vector<size_t> m_lengths;
    std::vector<size_t> m_byLength; // Sequences by rank.
    std::vector<size_t> m_ranks;    // Ranks by sequence.
    std::vector<size_t> m_stepStarts{0};
    std::vector<size_t> m_predecessors;
    std::vector<size_t> m_picked;
};
} // namespace lockstep
