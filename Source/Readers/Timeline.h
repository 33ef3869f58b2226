// The sequences of all sweeps, one after another, up to the source's limit.
#pragma once

#include "Lockstep/MinibatchSource.h"
#include "Readers/Window.h"

namespace lockstep
{
class Timeline
{
public:
    Timeline(const DataFile& file, const CNTK::MinibatchSourceConfig& config);

    Window& GetWindow() { return m_window; }
    bool IsEndless() const { return m_end == Endless; }

    /// Whether every sequence has one sample. A worker then need not look at those of the others.
    bool IsPlain() const { return m_order.Sweep().steps == m_order.Sweep().sequences; }

    /// In positions. As in CNTK, a sequence that begins before the limit is read whole.
    size_t LeftAfter(const Cursor& cursor) const { return m_end - std::min(m_end, cursor.position); }
    size_t SweepSize() const { return m_order.Sweep().sequences; }
    size_t SweepOf(const Cursor& cursor) const { return cursor.sequences / SweepSize(); }

    /// It moves the window there.
    Sequence At(const Cursor& cursor);
    Cursor After(const Cursor& cursor);

    /// The first sequence at or after the position. It loads no chunk of an earlier window.
    Cursor Seek(size_t position);

private:
    static constexpr size_t Endless = SIZE_MAX / 2;

    SampleOrder m_order;
    Window m_window;
    size_t m_end;
};
} // namespace lockstep
