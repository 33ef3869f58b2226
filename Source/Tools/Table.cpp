#include "Tools/Table.h"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep::tools
{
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
