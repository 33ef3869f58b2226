#include "Execution/Executable.h"

#include "Compiler/Passes.h"
#include "Execution/Lowering/Lowering.h"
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

Executable::Executable(Request what, bool optimize, const Sizes& sizes)
    : request(std::move(what)), answers(sizes.answers)
{
    for (const auto& function : RandomFunctionsOf(request.Variables()))
        revisions.emplace_back(function, function->Revision());
    plan =
        Compile(Lower(*this, sizes), {.optimize = optimize, .pauses = request.mode == Request::Mode::Backpropagation});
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
