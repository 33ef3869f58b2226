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

Timeline::Timeline(const DataFile& file, const CNTK::MinibatchSourceConfig& config)
    : m_order(file.chunks,
              {config.randomizationWindowInChunks, config.randomizationWindowInSamples, config.randomizationSeed}),
      m_window(file, FitsWindow(file, m_order.Sweep(), config)),
      m_end(config.maxSamples == CNTK::MinibatchSource::FullDataSweep ? m_order.Sweep().position
                                                                      : std::min(config.maxSamples, Endless))
{
    if (config.maxSweeps < Endless / m_order.Sweep().position)
        m_end = config.maxSweeps * m_order.Sweep().position;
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

Cursor Timeline::Seek(size_t position)
{
    position = std::min(position, Endless);
    if (IsPlain())
        return {position, position, position};
    Cursor cursor = m_order.StartOfWindowAt(position);
    while (cursor.position < position)
        cursor = After(cursor);
    return cursor;
}
} // namespace lockstep
