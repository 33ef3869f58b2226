// How a minibatch of sequences is packed into rows, without padding.
#pragma once

#include "Lockstep/NDMask.h"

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

    size_t Rows() const { return m_stepStarts.back(); }
    size_t Steps() const { return m_stepStarts.size() - 1; }
    size_t Sequences() const { return m_lengths.size(); }
    size_t Length(size_t sequence) const { return m_lengths[sequence]; }
    size_t RowOf(size_t sequence, size_t step) const { return m_stepStarts[step] + m_ranks[sequence]; }

    /// Whether the rows already are in the order of a padded Value, so that no copy is needed.
    bool IsSameAsPadded() const { return !IsRagged() && (Steps() <= 1 || Sequences() <= 1); }

    /// The mask of the padded form, or null if it has no padding.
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
    bool IsRagged() const { return Rows() != Steps() * Sequences(); }

    std::vector<size_t> m_lengths;
    std::vector<size_t> m_byLength; // Sequences by rank.
    std::vector<size_t> m_ranks;    // Ranks by sequence.
    std::vector<size_t> m_stepStarts{0};
};
} // namespace lockstep
