// Reading the single entries of a model. Whatever is wrong with one is an exception.
#pragma once

#include "Graph/Operator.h"
#include "Serialization/ModelFormat.h"

namespace lockstep
{
/// Throws unless the entry has this type, names within the limit, and a version up to `newest`, which it returns.
size_t CheckEntry(const CNTK::Dictionary& entry, std::wstring_view type, size_t newest);

std::wstring NameOf(const CNTK::Dictionary& entry);

/// Every function that uses a variable copies its shape and axes, so their sizes are limited.
void CheckLimits(const Variable& variable);

Variable ReadLeaf(const CNTK::Dictionary& entry, const DeviceDescriptor& device, Values values);

/// Checks the entry of a primitive, and returns the operator that it gives by number or by name.
const Operator& OperatorOfEntry(const CNTK::Dictionary& entry);

/// `model` is needed for what older versions keep outside a function.
FunctionPtr ReadOperator(const CNTK::Dictionary& entry, std::vector<Variable> operands, const CNTK::Dictionary& model,
                         const DeviceDescriptor& device);

/// A stand-in has `outputsUsed` outputs.
FunctionPtr ReadUserFunction(const CNTK::Dictionary& entry, const std::vector<Variable>& operands,
                             UserFunctions userFunctions, size_t outputsUsed);
} // namespace lockstep
