// The public functions that identify, inspect and convert data files.
#include "Base/Files.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Readers/Binary/CbfWriter.h"
#include "Readers/Quoted.h"
#include "Readers/Survey/Survey.h"

#include <ostream>

using namespace lockstep;

namespace CNTK
{
DataFileFormat DataFileFormatOf(const std::wstring& fileName)
{
    // A pipe is not examined, because that would consume bytes that its reader needs.
    std::error_code ignored;
    return is_regular_file(PathOf(fileName), ignored) ? SniffFormat(InputFile(ToUtf8(fileName))) : DataFileFormat::None;
}

DataFileSummary InspectDataFile(const std::wstring& fileName, const std::vector<StreamConfiguration>& streams)
{
    const auto file = std::make_shared<const InputFile>(ToUtf8(fileName));
    DataFileSummary summary;
    summary.format = SniffFormat(*file);
    if (summary.format == DataFileFormat::None) // The CTF reader gives the best error for an unknown file.
        summary.format = DataFileFormat::CTF;
    if (summary.format != DataFileFormat::CTF && !streams.empty())
        ThrowInvalidArgument("{}: streams can be declared only for a CTF file, which this is not", file->Path());
    try
    {
        if (summary.format == DataFileFormat::CTF)
            SurveyCtf(file, DeclaredOrInferred(file, streams), summary);
        else if (summary.format == DataFileFormat::CBF)
            SurveyCbf(*file, summary);
        else
            SurveyImages(file->Path(), summary);
    }
    catch (const std::runtime_error& fault)
    {
        summary.fault = ToWide(fault.what());
    }
    return summary;
}

DataFileSummary ConvertCTFToCBF(const std::wstring& ctfFileName, const std::wstring& cbfFileName,
                                const std::vector<StreamConfiguration>& streams, size_t chunkBytes)
{
    const auto file = std::make_shared<const InputFile>(ToUtf8(ctfFileName));
    if (std::error_code ignored; equivalent(PathOf(ctfFileName), PathOf(cbfFileName), ignored))
        ThrowInvalidArgument("{}: the output would replace the input: give it another name", ToUtf8(cbfFileName));
    if (SniffFormat(*file) == DataFileFormat::CBF)
        ThrowInvalidArgument("{}: this is a CBF file already; the CTF file comes first", file->Path());
    if (const DataFileFormat old = DataFileFormatOf(cbfFileName);
        old != DataFileFormat::None && old != DataFileFormat::CBF)
        ThrowInvalidArgument("{}: the output would replace a file that is not CBF: give it another name",
                             ToUtf8(cbfFileName));

    const std::vector<StreamFormat> formats = DeclaredOrInferred(file, streams);
    DataFileSummary summary;
    summary.format = DataFileFormat::CBF;
    ReplaceFile(PathOf(cbfFileName), [&](std::ostream& output) {
        CbfWriter writer(output, formats, chunkBytes);
        SurveyCtf(file, formats, summary, [&](const CtfSequence& sequence) {
            writer.AddSequence(sequence.samples, std::ranges::max(sequence.lengths));
            return output.good();
        });
        writer.Finish();
    });
    for (const StreamFormat& stream : formats)
        if (streams.empty() && stream.isSparse)
            Log(TraceLevel::Warning,
                fmt::format("{}: stream {} gets the dimension {} from its greatest index; declare it if it has more",
                            file->Path(), Quoted(stream.nameInFile), stream.shape[0]));
    return summary;
}
} // namespace CNTK
