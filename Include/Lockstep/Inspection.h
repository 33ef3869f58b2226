// Looking into a model file without the program that made it.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// Loads a model on the CPU as Function::Load does, but needs no user-defined function to be registered. Each of those
/// becomes a stand-in whose outputs have unknown shapes, so such a graph can be examined but not run.
CNTK_API FunctionPtr LoadForInspection(const std::wstring& filepath);
} // namespace CNTK
