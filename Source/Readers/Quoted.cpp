#include "Readers/Quoted.h"

#include <fmt/format.h>

namespace lockstep
{
std::string Quoted(std::string_view text, size_t longest)
{
    const std::string escaped = fmt::format("{:?}", text.substr(0, longest));
    return fmt::format("'{}{}'", escaped.substr(1, escaped.size() - 2), text.size() > longest ? "..." : "");
}
} // namespace lockstep
