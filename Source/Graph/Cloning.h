// Copying graphs.
#pragma once

#include "Graph/Traversal.h"

namespace lockstep
{
/// A copy of a composite, in which each key of `copies` has become its value and all other leaves are shared.
/// The outputs that it copies are added to `copies`.
FunctionPtr CopyGraph(const CNTK::Function& composite, VariableMap& copies, bool flatten = false);
} // namespace lockstep
