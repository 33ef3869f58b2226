// From the description of a file to a source.
#include "Base/Access.h"
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Collectives/Job.h"
#include "Readers/ChunkSource.h"
#include "Readers/CtfParser.h"

#include <algorithm>
#include <set>

using namespace lockstep;

namespace CNTK
{
namespace
{
constexpr const wchar_t* CtfType = L"CNTKTextFormatDeserializer";
constexpr size_t ChunkBytes = size_t{32} << 20;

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
    if (config.maxErrors != 0)
        ThrowNotSupportedYet("passing over faults in a file, with maxErrors,");
    for (const Deserializer& deserializer : config.deserializers)
        if (const auto& type = deserializer[L"type"].Value<std::wstring>(); type != CtfType)
            ThrowNotSupportedYet(ToUtf8(type));
}

// Adds the file's streams to those of the files before it.
Corpus ReadCorpus(const Deserializer& deserializer, std::vector<StreamInformation>& streams)
{
    const std::string path = ToUtf8(deserializer[L"file"].Value<std::wstring>());
    const auto& input = deserializer[L"input"].Value<Dictionary>();
    const std::unordered_set<std::wstring> names = input.Keys();

    std::vector<StreamFormat> formats;
    for (const std::wstring& name : std::set(names.begin(), names.end()))
    {
        const auto& settings = input[name].Value<Dictionary>();
        const StreamFormat format{ToUtf8(settings.GetOrElse(L"alias", name)), settings[L"dim"].Value<size_t>(),
                                  settings[L"format"].Value<std::wstring>() == L"sparse",
                                  settings.GetOrElse(L"definesMBSize", false)};
        if (format.dimension == 0 || format.dimension > INT_MAX)
            ThrowInvalidArgument("{}: stream '{}' has the dimension {}, but it must be from 1 to {}", path,
                                 ToUtf8(name), format.dimension, INT_MAX);
        if (std::ranges::count(formats, format.nameInFile, &StreamFormat::nameInFile) != 0)
            ThrowInvalidArgument("{}: two streams are called '{}' in the file", path, format.nameInFile);
        if (std::ranges::count(streams, name, &StreamInformation::m_name) != 0)
            ThrowInvalidArgument("{}: stream '{}' comes from an earlier file too", path, ToUtf8(name));
        streams.push_back({name,
                           streams.size(),
                           format.isSparse ? StorageFormat::SparseCSC : StorageFormat::Dense,
                           DataType::Float,
                           {format.dimension},
                           format.definesSize});
        formats.push_back(format);
    }
    if (formats.empty() || std::ranges::count(streams, true, &StreamInformation::m_definesMbSize) > 1)
        ThrowInvalidArgument("{}: declare one or more streams, of which at most one defines the minibatch size", path);
    return ParseCtf(path, formats, ChunkBytes);
}

void RequireLengthsThatSuit(const MinibatchSourceConfig& config, const Corpus& corpus)
{
    if (!config.isFrameModeEnabled && config.truncationLength == 0)
        return;
    for (uint32_t chunk = 0; chunk < corpus.chunks.size(); ++chunk)
        for (uint32_t index = 0; index < corpus.chunks[chunk].ids.size(); ++index)
            for (size_t stream = 0; stream < corpus.formats.size(); ++stream)
            {
                const size_t length = corpus.SamplesOf({chunk, index}, stream).Size();
                const size_t needed = config.isFrameModeEnabled ? 1 : corpus.LengthOf({chunk, index});
                if (length != needed)
                    ThrowRuntimeError(
                        "{}: stream '{}' has {} samples in sequence {}, but {} needs {}", corpus.name,
                        corpus.formats[stream].nameInFile, length, corpus.chunks[chunk].ids[index],
                        config.isFrameModeEnabled ? "frame mode" : "truncation, which cuts all streams alike,", needed);
            }
}
} // namespace

Deserializer CTFDeserializer(const std::wstring& fileName, const std::vector<StreamConfiguration>& streams)
{
    Dictionary input;
    for (const StreamConfiguration& stream : streams)
    {
        if (input.Contains(stream.m_streamName))
            ThrowInvalidArgument("{}: stream '{}' is declared twice", ToUtf8(fileName), ToUtf8(stream.m_streamName));
        Dictionary settings;
        settings.Add(L"dim", stream.m_dim, L"format", stream.m_isSparse ? L"sparse" : L"dense", L"definesMBSize",
                     stream.m_definesMbSize);
        if (!stream.m_streamAlias.empty())
            settings.Add(L"alias", stream.m_streamAlias);
        input.Add(stream.m_streamName, settings);
    }
    Deserializer deserializer;
    deserializer.Add(L"type", CtfType, L"file", fileName, L"input", input);
    return deserializer;
}

MinibatchSourcePtr CreateCompositeMinibatchSource(const MinibatchSourceConfig& configuration)
{
    Validate(configuration);
    std::vector<StreamInformation> streams;
    Corpus corpus = ReadCorpus(configuration.deserializers.front(), streams);
    for (size_t i = 1; i < configuration.deserializers.size(); ++i)
        corpus.Join(ReadCorpus(configuration.deserializers[i], streams));
    RequireLengthsThatSuit(configuration, corpus);
    return std::make_shared<ChunkSource>(std::move(streams), std::move(corpus), configuration);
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
    Access::SetDefaultShare(*source, ranks.Size(), ranks.Rank());
    return source;
}
} // namespace CNTK
