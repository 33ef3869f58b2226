// Formatting text in aligned columns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::tools
{
using Row = std::vector<std::string>;

/// Returns the title, one line for each row, and a blank line. No row may have more columns than the first.
std::string Table(std::string_view title, const std::vector<Row>& rows);
} // namespace lockstep::tools
