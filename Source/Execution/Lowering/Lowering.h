// From the public graph to the IR.
#pragma once

#include "Execution/Executable.h"

namespace lockstep
{
/// Lowers the part of the graph that `request` needs, with its blocks inlined, and compiles it. Without `optimize`, the
/// plan follows the graph operator by operator.
Executable CompileRequest(Request request, bool optimize = true, const Sizes& sizes = {});
} // namespace lockstep
