// Looking into a model file without the program that made it.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// Function::Load on the CPU, but each user function becomes a stand-in, whose outputs have unknown shapes.
CNTK_API FunctionPtr LoadForInspection(const std::wstring& filepath);
} // namespace CNTK
