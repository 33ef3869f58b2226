// From the public graph to the IR.
#pragma once

#include "Compiler/Program.h"
#include "Execution/Executable.h"

namespace lockstep
{
/// Lowers the executable's request, and fills in all of it but the plan. Blocks are inlined.
compiler::Program Lower(Executable& executable, const Sizes& sizes);
} // namespace lockstep
