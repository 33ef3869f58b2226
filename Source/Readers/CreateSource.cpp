// Creates the built-in minibatch source: checks its configuration, opens the files and joins them.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Collectives/Job.h"
#include "Execution/Vetting/Hooks.h"
#include "Readers/ChunkSource.h"
#include "Readers/Formats.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
void Validate(const MinibatchSourceConfig& config)
{
    if (config.maxSamples != MinibatchSource::InfinitelyRepeat && config.maxSweeps != MinibatchSource::InfinitelyRepeat)
        ThrowInvalidArgument("MinibatchSourceConfig: set maxSamples or maxSweeps, but not both");
    if (config.randomizationWindowInChunks != 0 && config.randomizationWindowInSamples != 0)
        ThrowInvalidArgument(
            "MinibatchSourceConfig: to give the window in samples, set randomizationWindowInChunks to 0");
    if (config.deserializers.empty())
        ThrowInvalidArgument("MinibatchSourceConfig: there must be a deserializer");
    if (config.isFrameModeEnabled && config.truncationLength != 0)
        ThrowInvalidArgument("MinibatchSourceConfig: frame mode has no sequences to truncate");
}

// Files without ids are matched line by line. If their lengths differ, a line is missing somewhere, and every later
// sequence would be paired with the wrong one. Faulty lines after a file's last sequence, such as a footer, are
// harmless.
void RequireSameLength(const DataFile& one, const DataFile& other)
{
    if (one.chunks.back().greatestKey >= other.positions || other.chunks.back().greatestKey >= one.positions)
        ThrowRuntimeError("{} has {} sequences, but {} has {}: files without sequence ids are matched line by line, so "
                          "give them the same length, or give each line of both an id",
                          one.path, one.positions, other.path, other.positions);
}

std::unique_ptr<DataFile> OpenAll(const MinibatchSourceConfig& config)
{
    std::unique_ptr<DataFile> all;
    const DataFile* firstWithoutIds = nullptr; // `all` keeps it alive.
    for (const Deserializer& deserializer : WithHtkAsOne(config))
    {
        const OpenOptions options{config.maxErrors - (all ? all->faults : 0), config.traceLevel >= TraceLevel::Warning};
        std::unique_ptr<DataFile> file = OpenDeserializer(deserializer, options);
        Log(TraceLevel::Info,
            fmt::format("{}: {} streams in {} chunks", file->path, file->streams.size(), file->chunks.size()));
        if (file->positions != 0 && firstWithoutIds)
            RequireSameLength(*firstWithoutIds, *file);
        else if (file->positions != 0)
            firstWithoutIds = file.get();
        all = all ? JoinFiles(std::move(all), std::move(file), options) : std::move(file);
    }
    return all;
}

// Frame mode needs sequences of one sample, and truncation needs streams of equal length. The chunk summaries show
// which chunk breaks the rule, so only that chunk is loaded to name the sequence in the error.
void RequireLengthsThatSuit(const MinibatchSourceConfig& config, const DataFile& file)
{
    const auto summary = std::ranges::find_if(file.chunks, [&](const ChunkSummary& chunk) {
        return config.isFrameModeEnabled ? chunk.steps != chunk.sequences
                                         : config.truncationLength != 0 && chunk.unevenSequences != 0;
    });
    if (summary == file.chunks.end())
        return;
    const std::shared_ptr<const Chunk> chunk = file.Load(static_cast<size_t>(summary - file.chunks.begin()));
    const size_t streams = file.streams.size();
    for (size_t sequence = 0; sequence < summary->sequences; ++sequence)
    {
        const std::span lengths = std::span(chunk->lengths).subspan(sequence * streams, streams);
        const size_t needed = config.isFrameModeEnabled ? 1 : std::ranges::max(lengths);
        for (size_t stream = 0; stream < streams; ++stream)
            if (lengths[stream] != needed)
                ThrowRuntimeError(
                    "{}: stream '{}' has {} samples in sequence {}, but {} needs {}",
                    LocationOf(file, *chunk, sequence, stream), file.streams[stream].nameInFile, lengths[stream],
                    chunk->KeyOf(sequence, summary->leastKey),
                    config.isFrameModeEnabled ? "frame mode" : "truncation, which cuts all streams alike,", needed);
    }
}
} // namespace

MinibatchSourcePtr CreateCompositeMinibatchSource(const MinibatchSourceConfig& configuration)
{
    Validate(configuration);
    const TraceScope trace(configuration.traceLevel);
    std::unique_ptr<DataFile> file = OpenAll(configuration);
    RequireLengthsThatSuit(configuration, *file);
    MinibatchSourcePtr source = std::make_shared<ChunkSource>(std::move(file), configuration);
    for (const Deserializer& deserializer : configuration.deserializers)
        if (vetting::IsOn && deserializer[L"type"] == DictionaryValue(L"UserDeserializer"))
            vetting::SetUserFormat(*source, fmt::format("'{}'", ToUtf8(deserializer[L"name"].Value<std::wstring>())));
    return source;
}

MinibatchSourcePtr TextFormatMinibatchSource(const std::wstring& dataFilePath,
                                             const std::vector<StreamConfiguration>& streamConfigs, size_t epochSize,
                                             bool randomize, size_t randomizationWindow,
                                             bool sampleBasedRandomizationWindow)
{
    MinibatchSourceConfig config({CTFDeserializer(dataFilePath, streamConfigs)}, false);
    config.maxSamples = epochSize;
    if (randomize)
        (sampleBasedRandomizationWindow ? config.randomizationWindowInSamples : config.randomizationWindowInChunks) =
            randomizationWindow;
    return CreateCompositeMinibatchSource(config);
}

MinibatchSourcePtr CNTKTextFormatReader(const std::wstring& fileName, const std::vector<StreamConfiguration>& streams,
                                        const TextFormatReaderOptions& options)
{
    MinibatchSourceConfig config({CTFDeserializer(fileName, streams)}, options.randomize);
    config.maxSweeps = options.maxSweeps;
    config.randomizationSeed = options.randomizationSeed;
    config.truncationLength = options.truncationLength;
    if (!options.distributed)
        return CreateCompositeMinibatchSource(config);

    const Collectives& ranks = *JoinJob().collectives;
    MinibatchSourcePtr source = CreateCompositeMinibatchSource(config);
    static_cast<ChunkSource&>(*source).SetDefaultShare(ranks.Size(), ranks.Rank());
    return source;
}
} // namespace CNTK

std::unique_ptr<DataFile> lockstep::OpenDataFile(const CNTK::Deserializer& deserializer, const OpenOptions& options)
{
    const auto& type = deserializer[L"type"].Value<std::wstring>();
    if (type == L"CNTKTextFormatDeserializer")
        return OpenCtf(deserializer, options);
    if (type == L"UserDeserializer")
        return OpenUserFormat(deserializer, options);
    if (type == L"CNTKBinaryFormatDeserializer")
        return OpenCbf(deserializer, options);
    if (type == L"ImageDeserializer" || type == L"Base64ImageDeserializer")
        return OpenImages(deserializer, options);
    if (type == L"LibSVMBinaryDeserializer")
        return OpenLibSvm(deserializer);
    if (type == L"TableDeserializer")
        return OpenTable(deserializer, options);
    if (type == L"SentenceDeserializer")
        return OpenSentences(deserializer, options);
    if (type == L"TaggedSentenceDeserializer")
        return OpenTaggedSentences(deserializer, options);
    if (IsHtk(deserializer))
        return OpenHtk(deserializer, options);
    ThrowInvalidArgument("MinibatchSourceConfig: there is no deserializer of the type '{}'", ToUtf8(type));
}
