// Ownership of recurrences. The functions of a loop point to each other, so reference counting alone would never free
// them.
#pragma once

#include "Graph/Traversal.h"

namespace lockstep
{
/// Returns the kind of pointer to a function that the library hands out, called a handle. A handle also keeps alive the
/// recurrence that the function belongs to, or joins later.
FunctionPtr HandleOf(const CNTK::Function& function);

/// The recurrences among `functions`, that is, the strongly connected components that contain a cycle.
std::vector<std::vector<FunctionPtr>> LoopsAmong(const std::vector<FunctionPtr>& functions);

/// Gives the members of a recurrence one owner, which frees them all when the last handle to any of them is gone.
void CreateLoopOwner(const std::vector<FunctionPtr>& members);
} // namespace lockstep
