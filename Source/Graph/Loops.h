// Who owns the functions of a recurrence. They hold each other, so counting their references would never free them.
#pragma once

#include "Graph/Traversal.h"

namespace lockstep
{
/// The pointer to a single function that the library hands out. It also keeps the recurrence alive that the function
/// is part of, or later becomes part of.
FunctionPtr HandleOf(const CNTK::Function& function);

/// The groups of `functions` in which each depends on all the others.
std::vector<std::vector<FunctionPtr>> LoopsAmong(const std::vector<FunctionPtr>& functions);

/// From now on the members live until no handle to any of them is left.
void OwnTogether(const std::vector<FunctionPtr>& members);
} // namespace lockstep
