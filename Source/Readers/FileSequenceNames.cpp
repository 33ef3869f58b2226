#include "Readers/FileSequenceNames.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Deserializers.h"
#include "Values/Origins.h"

#include <fmt/ranges.h>

namespace lockstep
{
std::string FileSequenceNames::Key(SequenceIndex sequence) const
{
    const std::scoped_lock lock(m_mutex);
    const ChunkSummary& summary = m_file->chunks[sequence.chunk];
    if (!m_keys.contains(sequence.chunk))
    {
        const std::shared_ptr<const Chunk> chunk = m_file->Load(sequence.chunk);
        ChunkKeys loaded{chunk->keys, {}};
        for (uint32_t i = 0; i < summary.sequences; ++i)
            if (std::string text = chunk->KeyText(i); i == 0 || text != loaded.texts.rbegin()->second)
                loaded.texts.emplace(i, std::move(text));
        m_keys.emplace(sequence.chunk, std::move(loaded));
    }
    const auto& [numbers, texts] = m_keys.at(sequence.chunk);
    const std::string& text = std::prev(texts.upper_bound(sequence.index))->second;
    return text.empty() ? std::to_string(numbers.empty() ? summary.leastKey + sequence.index : numbers[sequence.index])
                        : text;
}

std::string FileSequenceNames::Location(SequenceIndex sequence) const
{
    const std::shared_ptr<const Chunk> chunk = m_file->Load(sequence.chunk);
    std::vector<std::string> locations;
    for (size_t stream = 0; stream < m_file->streams.size(); ++stream)
        if (std::string one = LocationOf(*m_file, *chunk, sequence.index, stream);
            std::ranges::count(locations, one) == 0)
            locations.push_back(std::move(one));
    return fmt::format("{}", fmt::join(locations, " and "));
}

std::string FileSequenceNames::StreamsOfSize(size_t sampleSize) const
{
    std::vector<std::string> found;
    for (const StreamFormat& stream : m_file->streams)
        if (stream.shape.TotalSize() == sampleSize)
            found.push_back(fmt::format("'{}' of {}", ToUtf8(stream.name), stream.path));
    return fmt::format("{}", fmt::join(found, " or "));
}
} // namespace lockstep

std::vector<std::wstring> CNTK::SequenceKeys(const MinibatchData& data)
{
    using namespace lockstep;
    std::vector<std::wstring> keys;
    if (!data.data)
        return keys;
    const SampleOrigin* origin = OriginOf(*data.data).get();
    const std::shared_ptr<const SequenceNames> names = origin ? origin->Names() : nullptr;
    if (!names)
        ThrowInvalidArgument("SequenceKeys: the data must come from a built-in source that still exists");
    keys.reserve(origin->sequences.size());
    for (const SequenceIndex sequence : origin->sequences)
        keys.push_back(ToWide(names->Key(sequence)));
    return keys;
}
