// The steps of a plan, as a profile shows them.
#pragma once

#include "Backends/Backend.h"
#include "Compiler/Plan.h"

namespace lockstep
{
/// Such as "MatMul *x1x784, 784x200 -> *x1x200", where * stands for the rows.
std::string NameOfStep(const ir::Instruction& instruction);

/// Whether the worker is being profiled. If so, names the steps once, and makes spans wait for the device.
bool PrepareProfile(const compiler::Plan& plan, const DeviceDescriptor& device, std::vector<std::string>& names);
} // namespace lockstep
