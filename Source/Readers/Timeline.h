// The sequences of all sweeps in reading order, up to the source's limit. It combines the SampleOrder, which says which
// sequence comes next, with the Window, which holds the chunks in memory.
#pragma once

#include "Lockstep/MinibatchSource.h"
#include "Readers/Window.h"

namespace lockstep
{
/// How much a source delivers before it ends.
struct SourceLimit
{
    static constexpr size_t Endless = SIZE_MAX / 2;

    size_t samples;
    size_t sweeps;

    /// Returns the position at which data with this many samples in a sweep ends.
    size_t EndFor(size_t sweepSize) const;
};

class Timeline
{
public:
    Timeline(const DataFile& file, const CNTK::MinibatchSourceConfig& config);

    Window& GetWindow() { return m_window; }
    bool IsEndless() const { return m_end == SourceLimit::Endless; }

    /// Whether every sequence has one sample. If so, a worker need not look at the other workers' sequences.
    bool IsPlain() const { return m_order.Sweep().steps == m_order.Sweep().sequences; }

    /// The number of positions between the cursor and the limit. As in CNTK, a sequence that begins before the limit is
    /// read whole.
    size_t LeftAfter(const Cursor& cursor) const { return m_end - std::min(m_end, cursor.position); }
    const Cursor& Sweep() const { return m_order.Sweep(); }
    size_t SequencesPerSweep() const { return m_order.Sweep().sequences; }
    size_t SamplesPerSweep() const { return m_order.Sweep().position; }
    size_t SweepOf(const Cursor& cursor) const { return cursor.sequences / SequencesPerSweep(); }

    /// Returns the sequence at the cursor, and moves the window there if necessary.
    Sequence At(const Cursor& cursor);

    /// Returns the cursor of the next sequence.
    Cursor After(const Cursor& cursor);

    /// Returns the cursor of the first sequence at or after the position, without loading any chunk of an earlier
    /// window.
    Cursor Seek(size_t position) { return Seek(&Cursor::position, position); }

    /// Does the same for a count in another unit.
    Cursor Seek(size_t Cursor::* unit, size_t count);

private:
    SampleOrder m_order;
    Window m_window;
    size_t m_end;
};
} // namespace lockstep
