// `lockstep inspect` and `lockstep convert` on data files.

#include "Tools/Data.h"

#include "Lockstep/DataFiles.h"
#include "Tools/Inspect.h"
#include "Tools/Table.h"

#include <boost/locale/encoding_utf.hpp>
#include <fmt/format.h>

#include <iostream>
#include <sstream>

using namespace CNTK;
using boost::locale::conv::utf_to_utf;

namespace lockstep::tools
{
namespace
{
std::vector<StreamConfiguration> DeclaredStreams(const Words& declarations)
{
    std::vector<StreamConfiguration> streams;
    for (const std::string& declaration : declarations)
    {
        Words parts(4);
        std::istringstream text(declaration);
        for (size_t i = 0; i < parts.size(); ++i)
            std::getline(text, parts[i], i + 1 < parts.size() ? ':' : '\n');
        const std::optional<size_t> dimension = WholeNumber(parts[2]);
        if (parts[0].empty() || (parts[1] != "dense" && parts[1] != "sparse") || !dimension)
            throw UsageError(fmt::format("--stream is '{}', expected {}", declaration, StreamSyntax));
        streams.emplace_back(utf_to_utf<wchar_t>(parts[0]), *dimension, parts[1] == "sparse",
                             utf_to_utf<wchar_t>(parts[3]));
    }
    return streams;
}

std::string_view NameOf(DataFileFormat format)
{
    switch (format)
    {
    case DataFileFormat::CBF: return "CBF";
    case DataFileFormat::ImageMap: return "map of images";
    case DataFileFormat::Base64Images: return "images in base 64";
    default: return "CTF";
    }
}

void PrintSummary(const DataFileSummary& summary, bool isInferred)
{
    std::vector<Row> rows{{"name", "shape", "storage", "samples", "values"}};
    for (const DataStreamSummary& stream : summary.streams)
        rows.push_back({Printable(stream.name), Printable(stream.shape.AsString()),
                        stream.isSparse ? "sparse" : "dense", std::to_string(stream.samples),
                        std::to_string(stream.values)});
    std::cout << fmt::format("Format: {}\nSequences: {}{}\n\n", NameOf(summary.format), summary.sequences,
                             summary.fault.empty() ? "" : " before the first fault");
    if (!summary.streams.empty())
        std::cout << Table(isInferred ? "Streams, as the samples suggest" : "Streams", rows);
}
} // namespace

bool IsDataFile(const std::string& file)
{
    return DataFileFormatOf(utf_to_utf<wchar_t>(file)) != DataFileFormat::None;
}

void InspectData(const std::string& file, const Words& streams)
{
    const DataFileSummary summary = InspectDataFile(utf_to_utf<wchar_t>(file), DeclaredStreams(streams));
    PrintSummary(summary, streams.empty() && summary.format != DataFileFormat::CBF);
    if (!summary.fault.empty())
        throw std::runtime_error(Printable(summary.fault));
    std::cout << "No faults\n";
}

void ConvertData(const std::string& input, const std::string& output, const Words& streams, size_t chunkBytes)
{
    const std::wstring target = utf_to_utf<wchar_t>(output);
    PrintSummary(ConvertCTFToCBF(utf_to_utf<wchar_t>(input), target, DeclaredStreams(streams), chunkBytes),
                 streams.empty());
    std::cout << "Wrote " << Printable(target) << '\n';
}
} // namespace lockstep::tools
