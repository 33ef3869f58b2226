// Divides a minibatch source into epochs.
#include "Base/Arithmetic.h"
#include "Lockstep/Epochs.h"
#include "Lockstep/Workers.h"
#include "Readers/ChunkSource.h"
#include "Sessions/SharedEpoch.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// While BeginSharedEpoch runs, this is where the reader says whether the sites' files differ.
thread_local bool* DiffersBySite = nullptr; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

void CompareIfShared(CNTK::MinibatchSource& source)
{
    if (DiffersBySite)
        *DiffersBySite = static_cast<ChunkSource&>(source).CompareWithSites();
}
} // namespace

bool BeginSharedEpoch(CNTK::EpochReader& reader, const std::vector<CNTK::Variable>& inputs, size_t epoch,
                      size_t epochSize)
{
    bool differs = false;
    DiffersBySite = &differs;
    const std::shared_ptr<void> finally(nullptr, [](void* /*none*/) { DiffersBySite = nullptr; });
    reader.BeginEpoch(inputs, epoch, epochSize);
    return differs;
}
} // namespace lockstep

namespace CNTK
{
size_t EpochMinibatch::Samples() const
{
    size_t samples = 0;
    for (const auto& [input, stream] : inputs)
        samples = std::max(samples, stream.numberOfSamples);
    return samples;
}

std::unordered_map<Variable, ValuePtr> EpochMinibatch::Values() const
{
    std::unordered_map<Variable, ValuePtr> values;
    for (const auto& [input, stream] : inputs)
        values[input] = stream.data;
    return values;
}

EpochReader::EpochReader(const MinibatchSourceConfig& config, const DeviceDescriptor& device)
    : m_config(config), m_device(device)
{
    if (std::ranges::count(config.parallelSequences, size_t{0}) != 0)
        InvalidArgument("MinibatchSourceConfig: each of the parallelSequences must be at least 1");
    m_config.maxSamples = m_config.maxSweeps = MinibatchSource::InfinitelyRepeat;
    m_source = CreateCompositeMinibatchSource(m_config);
}

void EpochReader::Reopen()
{
    MinibatchSourceConfig config = m_config;
    if (config.traceLevel == TraceLevel::Warning) // The first source has given the warnings about the data.
        config.traceLevel = TraceLevel::Error;
    m_source.reset();
    m_source = CreateCompositeMinibatchSource(config);
    lockstep::CompareIfShared(*m_source);
}

StreamInformation EpochReader::StreamFor(const Variable& input, MinibatchSource& source) const
{
    return source.StreamInfo(input.Name());
}

void EpochReader::BeginEpoch(const std::vector<Variable>& inputs, size_t epoch, size_t epochSize)
{
    lockstep::CompareIfShared(*m_source);
    const bool isCut = m_config.epochLength == EpochLength::AtMostOneSweep && epochSize > SweepSize();
    const size_t size = epochSize != 0 && !isCut ? epochSize : SweepSize();
    m_epoch = epoch;
    m_end = (epoch + 1) * size;
    if (const std::vector<size_t>& counts = m_config.parallelSequences; !counts.empty())
        m_sequences = counts[std::min(epoch, counts.size() - 1)];
    if (EndsWithEpoch())
    {
        // At the end of an epoch, the open sequences must be finished without starting new ones. A truncating source
        // does that only when it ends, so each epoch gets a source that ends with it. That also stops a minibatch that
        // has no limit in samples.
        m_config.maxSamples = m_end;
        Reopen();
    }
    m_source->Seek(epoch * size);
    m_inputs.clear();
    for (const Variable& input : inputs)
        m_inputs.emplace_back(input, StreamFor(input, *m_source));
}

size_t EpochReader::LimitSize(size_t size)
{
    const size_t position = Position();
    if (m_config.epochLength == EpochLength::FullMinibatches && size != 0)
    {
        const size_t epochSize = lockstep::RoundUp(m_end / (m_epoch + 1), size);
        if (position < m_epoch * epochSize)
            m_source->Seek(m_epoch * epochSize);
        return position < (m_epoch + 1) * epochSize ? size : 0;
    }
    if (position >= m_end)
        return 0;
    if (const size_t left = std::min(m_end - position, SweepSize() - position % SweepSize());
        m_config.epochLength == EpochLength::WithoutShortMinibatches && left < size && size < SweepSize())
    {
        m_source->Seek(position + left);
        return LimitSize(size);
    }
    if (m_end - position < size)
    {
        // Moves the end of the epoch past the sequence that crosses it. Doing this in BeginEpoch would load the epoch's
        // last chunks twice.
        m_source->Seek(m_end);
        m_end = Position();
        m_source->Seek(position);
    }
    return std::min({size, m_end - position, SweepSize() - position % SweepSize()});
}

// Returns the limit in samples for a minibatch of m_sequences sequences or slots.
size_t EpochReader::SizeOfParallelSequences(size_t size)
{
    if (m_config.truncationLength == 0)
        return SIZE_MAX;
    if (size != m_config.truncationLength && size != 0)
    {
        const Dictionary state = GetCheckpointState();
        m_config.truncationLength = size;
        Reopen();
        RestoreFromCheckpoint(state);
    }
    return size * m_sequences;
}

EpochReader::Streams EpochReader::ReadConsecutiveShare(size_t size)
{
    const size_t start = Position();
    Streams streams = m_source->GetNextMinibatch(m_sequences, size, 1, 0, m_device);
    if (streams.empty())
        return streams;
    const size_t end = Position();
    const size_t sequences = streams.begin()->second.numberOfSequences;
    const size_t first = sequences * WorkerRank() / WorkerCount();
    const size_t count = sequences * (WorkerRank() + 1) / WorkerCount() - first;
    m_source->Seek(start);
    m_source->SkipSequences(first);
    if (count != 0)
        streams = m_source->GetNextMinibatch(count, 0, 1, 0, m_device);
    else
        for (auto& [stream, data] : streams)
            data = MinibatchData();
    m_source->Seek(end);
    return streams;
}

const EpochMinibatch* EpochReader::Next(size_t size, MinibatchShare share)
{
    m_minibatch.inputs.clear(); // This lets the source reuse the buffers.
    const bool isTruncated = m_config.truncationLength != 0;
    const size_t limit = m_sequences != 0 ? SizeOfParallelSequences(size) : isTruncated ? size : LimitSize(size);
    if (limit == 0 && size != 0)
        return nullptr;
    const bool isShared = share != MinibatchShare::Whole;
    const Streams streams = share == MinibatchShare::Consecutive && !isTruncated
                                ? ReadConsecutiveShare(limit)
                                : m_source->GetNextMinibatch(m_sequences, limit, isShared ? WorkerCount() : 1,
                                                             isShared ? WorkerRank() : 0, m_device);
    if (streams.empty())
        return nullptr;
    for (const auto& [input, stream] : m_inputs)
        (m_minibatch.inputs[input] = streams.at(stream)).sweepEnd = false;
    return &m_minibatch;
}
} // namespace CNTK
