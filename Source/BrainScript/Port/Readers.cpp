// A function for each different reader.
#include "BrainScript/Port/Program.h"
#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

#include <array>

namespace lockstep::brainscript::port
{
namespace
{
// Writes a call, and leaves out the trailing arguments that equal their defaults.
std::string Shortened(const std::string& function, std::vector<std::string> arguments,
                      const std::vector<std::string>& defaults)
{
    for (auto fallback = defaults.rbegin(); fallback != defaults.rend() && arguments.back() == *fallback; ++fallback)
        arguments.pop_back();
    return fmt::format("{}{}{}", function, fmt::join(arguments, ", "), function == "{" ? '}' : ')');
}

std::string FloatText(float number)
{
    return fmt::format("{:#}F", number);
}

std::string RangeText(const std::pair<float, float>& range)
{
    return fmt::format("{{{}, {}}}", FloatText(range.first), FloatText(range.second));
}

std::string TransformText(const TransformSettings& settings)
{
    if (const auto* crop = std::get_if<CropSettings>(&settings))
        return Shortened("ReaderCrop(",
                         {QuotedWide(crop->type), fmt::format("{{{}, {}}}", crop->size.first, crop->size.second),
                          RangeText(crop->sideRatio), RangeText(crop->areaRatio), RangeText(crop->aspectRatio),
                          QuotedWide(crop->jitter)},
                         {"{0, 0}", RangeText({0, 0}), RangeText({0, 0}), RangeText({1, 1}), QuotedWide("none")});
    if (const auto* scale = std::get_if<ScaleSettings>(&settings))
        return Shortened("ReaderScale(",
                         {std::to_string(scale->width), std::to_string(scale->height), std::to_string(scale->channels),
                          QuotedWide(scale->interpolation), QuotedWide(scale->mode), std::to_string(scale->padValue)},
                         {QuotedWide("linear"), QuotedWide("fill"), "-1"});
    if (const auto* color = std::get_if<ColorSettings>(&settings))
        return fmt::format("ReaderColor({}, {}, {})", FloatText(color->brightness), FloatText(color->contrast),
                           FloatText(color->saturation));
    return fmt::format("ReaderMean({})", QuotedWide(std::get<MeanSettings>(settings).file.string()));
}

std::string ImageStatements(const FileSettings& file, const std::string& variable, Identifiers& identifiers)
{
    const std::string transforms = identifiers.Like("transforms");
    std::string text = fmt::format("    std::vector<ImageTransform> {};\n", transforms);
    for (const TransformSettings& transform : file.transforms)
    {
        text += fmt::format("    {}.push_back({});\n", transforms, TransformText(transform));
        if (const auto* crop = std::get_if<CropSettings>(&transform); crop != nullptr && crop->mirrors)
            text += fmt::format("    {}.back()[L\"hflip\"] = {};\n", transforms, crop->mirrors.value_or(false));
    }
    text += fmt::format("    Deserializer {} = {}ImageDeserializer({}, {}, {}, {}, {});\n", variable,
                        file.format == FileSettings::Format::Images ? "" : "Base64", QuotedWide(file.path.string()),
                        QuotedWide(file.labelStream), file.labelCount, QuotedWide(file.imageStream), transforms);
    if (!file.labelType.empty())
        text += fmt::format("    {}[L\"labelType\"] = {};\n", variable, QuotedWide(file.labelType));
    if (file.isGrey)
        text += fmt::format("    {}[L\"grayscale\"] = true;\n", variable);
    if (file.isMultiView)
        text += fmt::format("    {}[L\"multiViewCrop\"] = true;\n", variable);
    return text;
}

std::string HtkCall(const HtkStreamSettings& stream)
{
    const std::string name = QuotedWide(stream.name);
    const std::string dimension = std::to_string(stream.dimension);
    if (stream.kind == HtkStreamSettings::Kind::Features)
        return fmt::format(
            "HTKFeatureDeserializer({{{}}})",
            Shortened("{",
                      {name, QuotedWide(stream.script), dimension, fmt::format("/*left=*/{}", stream.left),
                       fmt::format("/*right=*/{}", stream.right), fmt::format("/*broadcast=*/{}", stream.broadcasts),
                       fmt::format("/*definesMbSize=*/{}", stream.definesSize),
                       fmt::format("/*maxSequenceLength=*/{}", stream.mostFrames)},
                      {"/*definesMbSize=*/false", fmt::format("/*maxSequenceLength=*/{}", SIZE_MAX)}));
    std::vector<std::string> mlfs;
    mlfs.reserve(stream.mlfs.size());
    for (const std::string& mlf : stream.mlfs)
        mlfs.push_back(QuotedWide(mlf));
    const std::string list = fmt::format("{{{}}}", fmt::join(mlfs, ", "));
    if (stream.kind == HtkStreamSettings::Kind::BinaryLabels)
        return fmt::format("HTKMLFBinaryDeserializer({}, {}, {})", name, list, dimension);
    return Shortened(
        "HTKMLFDeserializer(",
        {name, QuotedWide(stream.stateList), dimension, list, stream.marksBoundaries ? "/*phoneBoundaries=*/true" : ""},
        {""});
}

std::string HtkStatements(const HtkStreamSettings& stream, const std::string& variable)
{
    std::string entries;
    for (const auto& [key, path] : stream.paths)
        entries += fmt::format("    {}[{}] = {};\n", variable, QuotedWide(key), QuotedWide(path));
    if (stream.isLegacy)
        entries +=
            fmt::format("    {}[L\"legacy\"] = true; // Leaves out the utterances that HTKMLFReader does.\n", variable);
    return fmt::format("    {}Deserializer {} = {};\n{}", entries.empty() ? "const " : "", variable, HtkCall(stream),
                       entries);
}

std::string FileStatements(const FileSettings& file, const std::string& variable, Identifiers& identifiers)
{
    if (file.format == FileSettings::Format::Htk)
        return HtkStatements(file.htk, variable);
    if (file.format == FileSettings::Format::PlainText)
        return PlainTextStatements(file, variable, identifiers);
    if (file.format == FileSettings::Format::Images || file.format == FileSettings::Format::Base64Images)
        return ImageStatements(file, variable, identifiers);
    std::vector<std::string> streams;
    streams.reserve(file.streams.size());
    for (const cntk::StreamConfiguration& stream : file.streams)
    {
        const std::string alias = stream.m_streamAlias == stream.m_streamName ? "" : Narrow(stream.m_streamAlias);
        streams.push_back(Shortened("{",
                                    {QuotedWide(Narrow(stream.m_streamName)), std::to_string(stream.m_dim),
                                     stream.m_isSparse ? "/*isSparse=*/true" : "false", QuotedWide(alias),
                                     stream.m_definesMbSize ? "/*definesMbSize=*/true" : "false"},
                                    {"false", QuotedWide(""), "false"}));
    }
    const bool isText = file.format == FileSettings::Format::Text;
    const char* format = isText ? "CTF" : file.format == FileSettings::Format::Binary ? "CBF" : "LibSVMBinary";
    std::string text = fmt::format("    {}Deserializer {} = {}Deserializer({}, {{{}}});\n",
                                   file.chunkBytes || file.skipsIds ? "" : "const ", variable, format,
                                   QuotedWide(file.path.string()), fmt::join(streams, ", "));
    if (file.chunkBytes && isText)
        text += fmt::format("    {}[L\"chunkSizeInBytes\"] = size_t{{{}}};\n", variable, *file.chunkBytes);
    if (file.skipsIds)
        text += fmt::format("    {}[L\"skipSequenceIds\"] = true;\n", variable);
    return text;
}

std::string PathListStatement(const FileSettings& file, const std::string& variable, const std::string& first)
{
    std::vector<std::string> names;
    names.reserve(file.pathList.size());
    for (const std::filesystem::path& path : file.pathList)
        names.push_back(QuotedWide(path.string()));
    return fmt::format("    const Deserializer {} = ConcatenatedDeserializer({}, {{{}}});\n", variable, first,
                       fmt::join(names, ", "));
}
} // namespace

std::string PortReader(const ReaderSettings& reader, const std::string& name, Program& program)
{
    Identifiers identifiers;
    std::string body;
    std::vector<std::string> files;
    for (const FileSettings& file : reader.files)
    {
        const std::string first = identifiers.Like("file");
        body += FileStatements(file, first, identifiers);
        files.push_back(file.pathList.empty() ? first : identifiers.Like("files"));
        if (!file.pathList.empty())
            body += PathListStatement(file, files.back(), first);
    }

    const cntk::MinibatchSourceConfig config = SourceConfigOf(reader);
    const cntk::MinibatchSourceConfig plain({}, reader.randomizes);
    std::string settings;
    using Config = cntk::MinibatchSourceConfig;
    for (const auto& [key, member] : {std::pair("randomizationWindowInChunks", &Config::randomizationWindowInChunks),
                                      {"randomizationWindowInSamples", &Config::randomizationWindowInSamples},
                                      {"randomizationSeed", &Config::randomizationSeed},
                                      {"truncationLength", &Config::truncationLength},
                                      {"maxErrors", &Config::maxErrors}})
        if (config.*member != plain.*member)
            settings += fmt::format("    config.{} = {}U;\n", key, config.*member);
    if (!config.parallelSequences.empty())
        settings += fmt::format("    config.parallelSequences = {{{}}};\n", fmt::join(config.parallelSequences, ", "));
    constexpr std::array epochLengths{"AsGiven", "AtMostOneSweep", "FullMinibatches", "WithoutShortMinibatches"};
    if (config.epochLength != plain.epochLength)
        settings += fmt::format("    config.epochLength = EpochLength::{};\n",
                                epochLengths.at(static_cast<size_t>(config.epochLength)));
    if (config.isFrameModeEnabled)
        settings += "    config.isFrameModeEnabled = true;\n";
    const std::string arguments = fmt::format("({{{}}}, /*randomize=*/{})", fmt::join(files, ", "), reader.randomizes);
    body += settings.empty()
                ? fmt::format("    return MinibatchSourceConfig{};\n", arguments)
                : fmt::format("    MinibatchSourceConfig config{};\n{}    return config;\n", arguments, settings);

    std::string& function = program.readerByBody[body];
    if (function.empty())
    {
        function = program.functions.Like(name);
        program.readers += fmt::format("MinibatchSourceConfig {}()\n{{\n{}}}\n\n", function, body);
    }
    return function + "()";
}
} // namespace lockstep::brainscript::port
