// Counts the cases of something that a data format allows, but that is often a mistake.
#pragma once

#include <string>
#include <vector>

namespace lockstep
{
struct Oddity
{
    size_t count = 0;
    std::string first; ///< A description of the first case.

    /// Appends a warning with the first case and the count, if there is any case. `unit` is what was counted, such as
    /// "sample".
    void Describe(const std::string& unit, std::vector<std::string>& warnings) const
    {
        if (count != 0)
            warnings.push_back(first + " (" + std::to_string(count) + ' ' + unit + (count == 1 ? "" : "s") +
                               " in all)");
    }
};
} // namespace lockstep
