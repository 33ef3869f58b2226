// The generated Support.h is put together from the files in Support/, which the build embeds.
#include "BrainScript/Port/Program.h"

#include <boost/algorithm/string/replace.hpp>

namespace lockstep::brainscript::port
{
std::string SupportHeader(cntk::DataType type, const std::set<Helper>& helpers)
{
    static const std::map<std::string, std::string> parts{
#include <PortSupport.inc>
    };
    std::string text;
    for (const char* name : {"Network", "Epochs", "Totals", "Schedules", "Checkpoint"})
        text += parts.at(name);
    constexpr std::array helperNames{"ReadMatrix", "Statistics", "Dropout", "Groups", "Merger"};
    for (const Helper helper : helpers)
        text += parts.at(helperNames.at(static_cast<size_t>(helper)));
    if (type == cntk::DataType::Double)
        boost::replace_first(text, "Precision = DataType::Float", "Precision = DataType::Double");
    return text;
}
} // namespace lockstep::brainscript::port
