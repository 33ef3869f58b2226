// Compares a function's Backward with finite differences of its Forward.
#pragma once

#include "Execution/Vetting/Findings.h"

namespace lockstep::vetting
{
/// `function` is a composite or a user function, and `values` has a value for each of its Inputs().
Finding CheckGradient(CNTK::Function& function, const std::vector<CNTK::ValuePtr>& values,
                      const CNTK::GradientVettingOptions& options, const DeviceDescriptor& device);
} // namespace lockstep::vetting
