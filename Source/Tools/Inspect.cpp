#include "Tools/Inspect.h"

#include "Lockstep/Inspection.h"

#include <boost/locale/encoding_utf.hpp>
#include <fmt/format.h>

using namespace CNTK;
using boost::locale::conv::utf_to_utf;

namespace lockstep::tools
{
FunctionPtr LoadModel(const std::string& file, bool expandBlocks)
{
    const FunctionPtr model = LoadForInspection(utf_to_utf<wchar_t>(file));
    return expandBlocks ? model->CloneFlattened() : model;
}

std::vector<FunctionPtr> LayersOf(const FunctionPtr& model)
{
    std::vector<std::pair<FunctionPtr, bool>> stack;
    const auto push = [&](const std::vector<Variable>& variables) {
        for (size_t i = variables.size(); i-- > 0;)
            if (variables[i].IsOutput())
                stack.emplace_back(variables[i].Owner(), false);
    };
    std::vector<FunctionPtr> layers;
    std::unordered_set<FunctionPtr> seen;
    for (push(model->Outputs()); !stack.empty();)
    {
        const auto [layer, operandsAreDone] = stack.back();
        stack.pop_back();
        if (operandsAreDone)
        {
            layers.push_back(layer);
        }
        else if (seen.insert(layer).second)
        {
            stack.emplace_back(layer, true);
            push(layer->Inputs());
        }
    }
    return layers;
}

std::string Printable(const std::wstring& text)
{
    std::string printable;
    for (const wchar_t letter : text)
    {
        const bool isControl = letter < 0x20 || (letter >= 0x7f && letter < 0xa0);
        printable += isControl ? fmt::format("\\x{:02x}", int{letter}) : utf_to_utf<char>(&letter, &letter + 1);
    }
    return printable;
}
} // namespace lockstep::tools
