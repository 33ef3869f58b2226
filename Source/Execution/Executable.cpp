#include "Execution/Executable.h"

#include "Graph/PrimitiveFunction.h"

#include <algorithm>

namespace lockstep
{
std::vector<Variable> Request::Variables() const
{
    std::vector<Variable> all;
    for (const auto* list : {&sums, &outputs, &roots, &leaves, &counted})
        all.insert(all.end(), list->begin(), list->end());
    return all;
}

bool Executable::IsRandom() const
{
    return std::ranges::count(inputs, Input::Source::Positions, &Input::source) != 0;
}

bool Executable::IsOutdated() const
{
    return std::ranges::any_of(revisions, [](const auto& entry) { return entry.first->Revision() != entry.second; });
}
} // namespace lockstep
