// Copying graphs.
#pragma once

#include "Graph/Traversal.h"

namespace lockstep
{
/// Copies a composite. Each key of `copies` is replaced by its value, and all other leaves are shared with the
/// original. Every copied output is added to `copies`. With `flatten`, blocks are replaced by their bodies.
FunctionPtr CopyGraph(const CNTK::Function& composite, VariableMap& copies, bool flatten = false);
} // namespace lockstep
