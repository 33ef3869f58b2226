#include "Readers/Window.h"

namespace lockstep
{
Window::Window(const DataFile& file, bool holdsAll) : m_file(file), m_holdsAll(holdsAll), m_chunks(file.chunks.size())
{
    if (m_chunks.size() == 1) // A file of one chunk is loaded at once, so that the program may then change it.
        Open({0, 0});
}

void Window::MoveTo(std::span<const uint32_t> chunks)
{
    if (m_holdsAll)
        return;
    for (const uint32_t chunk : m_loaded)
        if (std::ranges::find(chunks, chunk) == chunks.end())
            m_chunks[chunk].reset();
    std::erase_if(m_loaded, [&](uint32_t chunk) { return !m_chunks[chunk]; });
}

Sequence Window::Open(SequenceIndex index)
{
    std::shared_ptr<OpenChunk>& chunk = m_chunks[index.chunk];
    if (!chunk)
    {
        const std::shared_ptr<const Chunk> loaded = m_file.Load(index.chunk);
        chunk = std::make_shared<OpenChunk>(OpenChunk{loaded, loaded->lengths});
        m_loaded.push_back(index.chunk);
    }
    return {index, chunk};
}

size_t Window::LengthOf(const Sequence& sequence) const
{
    size_t length = 0;
    for (size_t stream = 0; stream < m_file.streams.size(); ++stream)
        length = std::max(length, LengthOf(sequence, stream));
    return length;
}

size_t Window::SizeOf(const Sequence& sequence) const
{
    for (size_t stream = 0; stream < m_file.streams.size(); ++stream)
        if (m_file.streams[stream].definesSize)
            return LengthOf(sequence, stream);
    return LengthOf(sequence);
}
} // namespace lockstep
