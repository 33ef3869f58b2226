// The sequences of all sweeps, one after another, up to the source's limit.
#pragma once

#include "Lockstep/MinibatchSource.h"
#include "Readers/SampleOrder.h"

namespace lockstep
{
/// What has gone before a sequence, in three units. Any one of them determines the others.
struct Cursor
{
    size_t sequences = 0;
    size_t position = 0; ///< In Corpus::SizeOf, as minibatch sizes, limits and checkpoints count.
    size_t steps = 0;    ///< In Corpus::LengthOf, so that every step draws random numbers of its own.

    bool operator==(const Cursor&) const = default;
};

class Timeline
{
public:
    Timeline(const Corpus& corpus, const CNTK::MinibatchSourceConfig& config);

    const Corpus& GetCorpus() const { return m_corpus; }
    bool IsEndless() const { return m_end == Endless; }

    /// In positions. As in CNTK, a sequence that begins before the limit is read whole.
    size_t LeftAfter(const Cursor& cursor) const { return m_end - std::min(m_end, cursor.position); }
    size_t SweepOf(const Cursor& cursor) const { return cursor.sequences / m_order.SweepSize(); }

    SequenceIndex At(const Cursor& cursor) { return m_order.At(cursor.sequences); }
    Cursor After(const Cursor& cursor);

    /// The first sequence at or after the position.
    Cursor Seek(size_t position);

private:
    static constexpr size_t Endless = SIZE_MAX / 2;

    std::vector<ChunkSize> MeasureChunks();

    const Corpus& m_corpus;
    Cursor m_sweep; // The size of one.
    SampleOrder m_order;
    size_t m_end;
};
} // namespace lockstep
