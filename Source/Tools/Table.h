// Text in columns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::tools
{
using Row = std::vector<std::string>;

std::string Table(std::string_view title, const std::vector<Row>& rows);
} // namespace lockstep::tools
