#include "BrainScript/Actions/ConfigReader.h"

#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
ConfigReader::ConfigReader(const ReaderSettings& settings, const cntk::DeviceDescriptor& device)
try : EpochReader(SourceConfigOf(settings), device), m_where(settings.where)
{
}
catch (const std::exception& error)
{
    Fail(settings.where, "{}", error.what());
}

cntk::StreamInformation ConfigReader::StreamFor(const cntk::Variable& input, cntk::MinibatchSource& source) const
{
    std::vector<std::string> names;
    for (const cntk::StreamInformation& stream : source.StreamInfos())
        names.push_back(Narrow(stream.m_name));
    const std::string name = Narrow(input.Name());
    if (std::ranges::count(names, name) == 0)
        Fail(m_where, "the reader has no stream for the input '{}'{}", name, DidYouMean(name, names));
    const cntk::StreamInformation& stream = source.StreamInfo(input.Name());
    if (!input.Shape().HasUnboundDimension() && stream.m_sampleLayout.TotalSize() != input.Shape().TotalSize())
        Fail(m_where, "the stream '{}' has {} values a sample, but the network's input has {}", name,
             stream.m_sampleLayout.TotalSize(), input.Shape().TotalSize());
    return stream;
}
} // namespace lockstep::brainscript
