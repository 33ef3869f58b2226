#include "Readers/Timeline.h"

namespace lockstep
{
namespace
{
// A source that does not shuffle has no window size. It still caches a file of up to this many chunks, because a
// validation set is read many times.
constexpr size_t ChunksKeptInOrder = 4;

bool FitsWindow(const DataFile& file, const Cursor& sweep, const CNTK::MinibatchSourceConfig& config)
{
    if (config.randomizationWindowInSamples != 0)
        return file.chunks.size() == 1 || sweep.position <= config.randomizationWindowInSamples;
    const size_t chunks = config.randomizationWindowInChunks;
    return file.chunks.size() <= (chunks != 0 ? chunks : ChunksKeptInOrder);
}
} // namespace

size_t SourceLimit::EndFor(size_t sweepSize) const
{
    if (sweeps < Endless / sweepSize)
        return sweeps * sweepSize;
    return samples == CNTK::MinibatchSource::FullDataSweep ? sweepSize : std::min(samples, Endless);
}

Timeline::Timeline(const DataFile& file, const CNTK::MinibatchSourceConfig& config)
    : m_order(file.chunks,
              {config.randomizationWindowInChunks, config.randomizationWindowInSamples, config.randomizationSeed}),
      m_window(file, FitsWindow(file, m_order.Sweep(), config)),
      m_end(SourceLimit{config.maxSamples, config.maxSweeps}.EndFor(m_order.Sweep().position))
{
}

Sequence Timeline::At(const Cursor& cursor)
{
    const bool moves = !m_order.WindowHas(cursor.sequences);
    const SequenceIndex index = m_order.At(cursor.sequences);
    if (moves)
        m_window.MoveTo(m_order.WindowChunks());
    return m_window.Open(index);
}

Cursor Timeline::After(const Cursor& cursor)
{
    if (IsPlain())
        return {cursor.sequences + 1, cursor.position + 1, cursor.steps + 1};
    const Sequence sequence = At(cursor);
    return {cursor.sequences + 1, cursor.position + m_window.SizeOf(sequence),
            cursor.steps + m_window.LengthOf(sequence)};
}

Cursor Timeline::Seek(size_t Cursor::* unit, size_t count)
{
    count = std::min(count, SourceLimit::Endless);
    if (IsPlain())
        return {count, count, count};
    Cursor cursor = m_order.StartOfWindowAt(unit, count);
    while (cursor.*unit < count)
        cursor = After(cursor);
    return cursor;
}
} // namespace lockstep
