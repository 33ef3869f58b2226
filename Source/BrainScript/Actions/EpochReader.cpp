#include "BrainScript/Actions/EpochReader.h"

#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
namespace
{
constexpr const wchar_t* PositionKey = L"minibatchSourcePosition";

// The last of so many workers gets nothing, so nothing is decoded for it.
constexpr size_t Multitude = size_t{1} << 40;

bool EndsSweep(const std::unordered_map<cntk::StreamInformation, cntk::MinibatchData>& streams)
{
    return streams.empty() || streams.begin()->second.sweepEnd;
}
} // namespace

size_t SamplesIn(const Minibatch& minibatch)
{
    size_t samples = 0;
    for (const auto& [input, part] : minibatch)
        samples = std::max(samples, part.numberOfSamples);
    return samples;
}

Feed FeedOf(const Minibatch& minibatch)
{
    Feed feed;
    for (const auto& [input, part] : minibatch)
        feed[input] = part.data;
    return feed;
}

EpochReader::EpochReader(const ReaderSettings& settings, const cntk::DeviceDescriptor& device)
    : m_settings(settings), m_device(device)
{
    cntk::MinibatchSourceConfig config = SourceConfigOf(settings);
    config.truncationLength = 0;
    try
    {
        m_source = CreateCompositeMinibatchSource(config);
    }
    catch (const std::exception& error)
    {
        Fail(settings.where, "{}", error.what());
    }
    if (settings.truncationLength != 0)
        m_sweepSize = FindSweepEnd();
}

size_t EpochReader::Position() const
{
    const cntk::Dictionary state = m_source->GetCheckpointState();
    return state[PositionKey].Value<size_t>();
}

void EpochReader::Seek(size_t position)
{
    if (position == Position())
        return;
    cntk::Dictionary state;
    state[PositionKey] = position;
    m_source->RestoreFromCheckpoint(state);
}

// From a position in the first sweep, to which it returns.
size_t EpochReader::FindSweepEnd(size_t step)
{
    const size_t start = Position();
    for (;;)
    {
        const size_t before = Position();
        if (!EndsSweep(m_source->GetNextMinibatch(0, step, Multitude, Multitude - 1, m_device)))
            continue;
        const size_t after = Position();
        Seek(step == 1 ? start : before);
        if (step == 1)
            return after;
        step /= 2;
    }
}

void EpochReader::Bind(const std::vector<cntk::Variable>& inputs)
{
    std::vector<std::string> names;
    for (const cntk::StreamInformation& stream : m_source->StreamInfos())
        names.push_back(Narrow(stream.m_name));
    m_inputs.clear();
    for (const cntk::Variable& input : inputs)
    {
        const std::string name = Narrow(input.Name());
        if (std::ranges::count(names, name) == 0)
            Fail(m_settings.where, "the reader has no stream for the input '{}'{}", name, DidYouMean(name, names));
        const cntk::StreamInformation& stream = m_source->StreamInfo(input.Name());
        if (!input.Shape().HasUnboundDimension() && stream.m_sampleLayout.TotalSize() != input.Shape().TotalSize())
            Fail(m_settings.where, "the stream '{}' has {} values a sample, but the network's input has {}", name,
                 stream.m_sampleLayout.TotalSize(), input.Shape().TotalSize());
        m_inputs.emplace_back(input, stream);
    }
}

void EpochReader::Begin(const std::vector<cntk::Variable>& inputs, size_t epoch, size_t epochSize)
{
    if (!m_sweepSize && epoch != 0 && (epochSize == 0 || epoch * epochSize > Position()))
        m_sweepSize = FindSweepEnd();
    const size_t size = epochSize != 0 ? epochSize : m_sweepSize.value_or(SIZE_MAX);
    m_end = (epoch + 1) * size;
    if (m_settings.truncationLength != 0)
    {
        // Only a source's own end lets its slots run dry.
        cntk::MinibatchSourceConfig config = SourceConfigOf(m_settings);
        config.maxSamples = m_end;
        m_source.reset();
        m_source = CreateCompositeMinibatchSource(config);
    }
    Seek(epoch * size);
    Bind(inputs);
}

size_t EpochReader::Limit(size_t size)
{
    const size_t position = Position();
    if (position >= m_end)
        return 0;
    if (m_end - position < size)
    {
        // A source stops only between sequences, so this moves the end past the one that crosses it.
        Seek(m_end);
        m_end = Position();
        Seek(position);
    }
    return std::min({size, m_end - position, m_sweepSize ? *m_sweepSize - position % *m_sweepSize : size});
}

EpochReader::Streams EpochReader::Read(size_t size, const Share& share)
{
    if (!share.isConsecutive || m_settings.truncationLength != 0)
        return m_source->GetNextMinibatch(0, size, share.workers, share.rank, m_device);
    const size_t start = Position();
    Streams streams = m_source->GetNextMinibatch(0, size, 1, 0, m_device);
    const size_t end = Position();
    const size_t sequences = streams.empty() ? 0 : streams.begin()->second.numberOfSequences;
    const size_t first = sequences * share.rank / share.workers;
    const size_t count = sequences * (share.rank + 1) / share.workers - first;
    Seek(start);
    if (first != 0)
        m_source->GetNextMinibatch(first, 0, Multitude, Multitude - 1, m_device);
    const Streams own = count != 0 ? m_source->GetNextMinibatch(count, 0, 1, 0, m_device) : Streams();
    for (auto& [stream, part] : streams)
    {
        const bool endsSweep = part.sweepEnd;
        part = own.empty() ? cntk::MinibatchData() : own.at(stream);
        part.sweepEnd = endsSweep;
    }
    Seek(end);
    return streams;
}

std::optional<Minibatch> EpochReader::Next(size_t size, const Share& share)
{
    const size_t start = Position();
    const size_t limit = m_settings.truncationLength != 0 ? size : Limit(size);
    const Streams streams = limit != 0 ? Read(limit, share) : Streams();
    if (streams.empty())
        return std::nullopt;
    if (!m_sweepSize && EndsSweep(streams))
    {
        Seek(start);
        m_sweepSize = FindSweepEnd(limit);
        m_end = m_end == SIZE_MAX ? *m_sweepSize : m_end;
        return Next(size, share);
    }
    Minibatch minibatch;
    for (const auto& [input, stream] : m_inputs)
        (minibatch[input] = streams.at(stream)).sweepEnd = false; // The learners' schedules count epochs instead.
    return minibatch;
}
} // namespace lockstep::brainscript
