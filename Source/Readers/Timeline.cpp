#include "Readers/Timeline.h"

namespace lockstep
{
Timeline::Timeline(const Corpus& corpus, const CNTK::MinibatchSourceConfig& config)
    : m_corpus(corpus), m_order(MeasureChunks(), {config.randomizationWindowInChunks,
                                                  config.randomizationWindowInSamples, config.randomizationSeed}),
      m_end(config.maxSamples == CNTK::MinibatchSource::FullDataSweep ? m_sweep.position
                                                                      : std::min(config.maxSamples, Endless))
{
    if (config.maxSweeps < Endless / m_sweep.position)
        m_end = config.maxSweeps * m_sweep.position;
}

std::vector<ChunkSize> Timeline::MeasureChunks()
{
    std::vector<ChunkSize> sizes(m_corpus.chunks.size());
    for (uint32_t chunk = 0; chunk < sizes.size(); ++chunk)
    {
        sizes[chunk].sequences = m_corpus.chunks[chunk].ids.size();
        for (uint32_t index = 0; index < sizes[chunk].sequences; ++index)
        {
            sizes[chunk].samples += m_corpus.SizeOf({chunk, index});
            m_sweep.steps += m_corpus.LengthOf({chunk, index});
        }
        m_sweep.sequences += sizes[chunk].sequences;
        m_sweep.position += sizes[chunk].samples;
    }
    return sizes;
}

Cursor Timeline::After(const Cursor& cursor)
{
    // Without sequences, a worker need not look at the samples of the others.
    if (m_sweep.steps == m_sweep.sequences)
        return {cursor.sequences + 1, cursor.position + 1, cursor.steps + 1};
    const SequenceIndex sequence = At(cursor);
    return {cursor.sequences + 1, cursor.position + m_corpus.SizeOf(sequence),
            cursor.steps + m_corpus.LengthOf(sequence)};
}

Cursor Timeline::Seek(size_t position)
{
    const size_t sweeps = position / m_sweep.position;
    Cursor cursor{sweeps * m_sweep.sequences, sweeps * m_sweep.position, sweeps * m_sweep.steps};
    while (cursor.position < std::min(position, Endless))
        cursor = After(cursor);
    return cursor;
}
} // namespace lockstep
