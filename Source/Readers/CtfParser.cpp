#include "Readers/CtfParser.h"

#include "Base/Worker.h"
#include "Readers/CtfLines.h"

#include <utility>

namespace lockstep
{
namespace
{
class Parser
{
public:
    Parser(const std::string& path, const std::vector<StreamFormat>& streams)
        : m_corpus{path, streams, {}}, m_lines(path, m_corpus.formats), m_chunk(NewChunk()), m_lengths(streams.size()),
          m_sizeStream(
              static_cast<size_t>(std::ranges::find(streams, true, &StreamFormat::definesSize) - streams.begin()))
    {
    }

    Corpus Run(size_t chunkBytes)
    {
        size_t chunkStart = 0;
        size_t chunkEnd = 0; // Not 0 once the chunk is large enough.
        while (m_lines.Next())
        {
            if (m_lines.HasData())
            {
                if (BeginsSequence())
                {
                    EndSequence();
                    if (chunkEnd != 0)
                    {
                        EndChunk();
                        chunkStart = std::exchange(chunkEnd, 0);
                    }
                    m_id = m_usesIds == true ? m_lines.Id().value_or(0) : m_linesWithData;
                    m_firstLine = m_lines.Reader().LineNumber();
                }
                AddLine();
            }
            const size_t offset = m_lines.Reader().Offset();
            if (m_sequenceLines != 0 && offset - chunkStart >= chunkBytes && (chunkEnd == 0 || m_lines.HasData()))
                chunkEnd = offset;
        }
        EndSequence();
        EndChunk();
        if (m_corpus.chunks.empty())
            ThrowRuntimeError("{}: the file has no samples{}", m_corpus.name,
                              m_skipped == 0 ? "" : " of the stream that defines the minibatch size");
        if (m_skipped != 0)
            Log(CNTK::TraceLevel::Warning,
                fmt::format("{}:{}: the sequence lacks stream '{}', which defines the minibatch size, and is left out "
                            "({} in all)",
                            m_corpus.name, m_firstSkippedLine, m_corpus.formats[m_sizeStream].nameInFile, m_skipped));
        return std::move(m_corpus);
    }

private:
    Chunk NewChunk() const { return {{}, std::vector<StreamSamples>(m_corpus.formats.size())}; }
    bool HasSizeStream() const { return m_sizeStream < m_lengths.size(); }

    // As in CNTK, ids count only if the first sample has one.
    bool BeginsSequence()
    {
        const std::optional<uint64_t> id = m_lines.Id();
        if (!m_usesIds)
        {
            m_usesIds = id.has_value();
            return true;
        }
        if (!*m_usesIds && id)
            m_lines.WarnOnce(m_hasWarnedOfIds, "the sequence id is ignored, because the first sample has none");
        return !*m_usesIds || (id && id != m_id);
    }

    void AddLine()
    {
        const std::vector<bool>& has = m_lines.AppendTo(m_chunk);
        const bool isEmpty = std::find(has.begin(), has.end(), true) == has.end();
        const bool isSkipped = m_usesIds == false && HasSizeStream() && !has[m_sizeStream];
        for (size_t stream = 0; stream < has.size(); ++stream)
        {
            if (!has[stream] && !isSkipped && (isEmpty || m_usesIds == false))
                m_lines.ReportMissing(m_corpus.formats[stream]);
            m_lengths[stream] += has[stream] ? 1 : 0;
        }
        ++m_sequenceLines;
        ++m_linesWithData;
    }

    void EndSequence()
    {
        if (m_sequenceLines == 0)
            return;
        if (HasSizeStream() && m_lengths[m_sizeStream] == 0)
            Skip();
        else
            Keep();
        m_sequenceLines = 0;
        std::ranges::fill(m_lengths, 0);
    }

    void Keep()
    {
        for (size_t stream = 0; stream < m_lengths.size(); ++stream)
        {
            if (m_lengths[stream] == 0)
                ThrowRuntimeError("{0}:{1}: stream '{2}' is missing: expected '|{2}' on a line of sequence {3}",
                                  m_corpus.name, m_firstLine, m_corpus.formats[stream].nameInFile, m_id);
            std::vector<size_t>& starts = m_chunk.streams[stream].sequenceStarts;
            starts.push_back(starts.back() + m_lengths[stream]);
        }
        if (const size_t longest = std::ranges::max(m_lengths); !HasSizeStream() && longest < m_sequenceLines)
            ThrowRuntimeError("{}:{}: sequence {} has {} lines, but its longest stream only {}: one stream must be on "
                              "every line",
                              m_corpus.name, m_firstLine, m_id, m_sequenceLines, longest);
        m_chunk.ids.push_back(m_id);
    }

    void Skip()
    {
        if (m_skipped++ == 0)
            m_firstSkippedLine = m_firstLine;
        for (size_t stream = 0; stream < m_lengths.size(); ++stream)
        {
            StreamSamples& samples = m_chunk.streams[stream];
            const size_t kept = samples.sequenceStarts.back();
            samples.values.resize(samples.EntriesOf({0, kept}, m_corpus.formats[stream]).end);
            if (!m_corpus.formats[stream].isSparse)
                continue;
            samples.indices.resize(samples.values.size());
            samples.starts.resize(kept + 1);
        }
    }

    void EndChunk()
    {
        if (m_chunk.ids.empty())
            return;
        for (StreamSamples& stream : m_chunk.streams)
            stream.values.shrink_to_fit();
        m_corpus.chunks.push_back(std::exchange(m_chunk, NewChunk()));
    }

    Corpus m_corpus;
    CtfLines m_lines;
    Chunk m_chunk;
    std::vector<size_t> m_lengths; // Of each stream, in the sequence that is being read.
    size_t m_sizeStream;
    std::optional<bool> m_usesIds;
    uint64_t m_id = 0;
    size_t m_firstLine = 0;
    size_t m_sequenceLines = 0;
    size_t m_linesWithData = 0;
    size_t m_skipped = 0;
    size_t m_firstSkippedLine = 0;
    bool m_hasWarnedOfIds = false;
};
} // namespace

Corpus ParseCtf(const std::string& path, const std::vector<StreamFormat>& streams, size_t chunkBytes)
{
    return Parser(path, streams).Run(chunkBytes);
}
} // namespace lockstep
