#include "Tools/Inspect.h"

#include "Lockstep/Inspection.h"

#include <boost/locale/encoding_utf.hpp>
#include <fmt/format.h>

#include <algorithm>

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

std::string Table(std::string_view title, const std::vector<Row>& rows)
{
    constexpr size_t widestColumn = 48; // One long name must not push every other row to the right.
    std::vector<size_t> widths(rows.empty() ? 0 : rows.front().size());
    for (const Row& row : rows)
        for (size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], std::min(row[column].size(), widestColumn));

    std::string text = fmt::format("{}\n", title);
    for (const Row& row : rows)
    {
        std::string line;
        for (size_t column = 0; column < row.size(); ++column)
            line += fmt::format("  {:{}}", row[column], widths[column]);
        text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    }
    return text + "\n";
}
} // namespace lockstep::tools
