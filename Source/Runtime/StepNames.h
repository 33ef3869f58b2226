// Names the steps of a plan for the profile.
#pragma once

#include "Backends/Backend.h"
#include "Compiler/Plan.h"

namespace lockstep
{
/// Returns a name such as "MatMul *x1x784, 784x200 -> *x1x200", where * stands for the rows.
std::string NameOfStep(const ir::Instruction& instruction);

/// Returns whether this worker is being profiled. If so, it fills in any missing `names`, and makes spans wait for a
/// GPU.
bool PrepareProfile(const compiler::Plan& plan, const DeviceDescriptor& device, std::vector<std::string>& names);
} // namespace lockstep
