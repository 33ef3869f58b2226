// Reading the individual entries of a saved model. Each function throws if its entry is invalid.
#pragma once

#include "Graph/Operator.h"
#include "Serialization/ModelFormat.h"

namespace lockstep
{
/// Returns the entry's version. Throws if the entry has another type, an overlong name, or a version above `newest`.
size_t CheckEntry(const CNTK::Dictionary& entry, std::wstring_view type, size_t newest);

std::wstring NameOf(const CNTK::Dictionary& entry);

/// Throws if the variable has too many axes, or an overlong axis name. Every function that uses the variable copies
/// them, so a small file could otherwise exhaust memory.
void CheckLimits(const Variable& variable);

Variable ReadLeaf(const CNTK::Dictionary& entry, const DeviceDescriptor& device, Values values);

/// Checks the entry of a primitive, and returns the operator that it gives by number or by name.
const Operator& OperatorOfEntry(const CNTK::Dictionary& entry);

/// `model` is needed for what older versions keep outside a function.
FunctionPtr ReadOperator(const CNTK::Dictionary& entry, std::vector<Variable> operands, const CNTK::Dictionary& model,
                         const DeviceDescriptor& device);

/// With UserFunctions::StandIns, the result has `outputsUsed` outputs.
FunctionPtr ReadUserFunction(const CNTK::Dictionary& entry, const std::vector<Variable>& operands,
                             UserFunctions userFunctions, size_t outputsUsed);
} // namespace lockstep
