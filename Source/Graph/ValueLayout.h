// How a Value's axes map to a variable's samples and sequences.
#pragma once

#include "Graph/VariableFields.h"
#include "Lockstep/Value.h"
#include "Tensor/SequenceLayout.h"

namespace lockstep
{
using CNTK::ValuePtr;

/// Throws unless `value` fits `variable`. A reader knows neither the shape nor the precision of the model,
/// so its values need only the right sample size.
void ReadLayout(const Variable& variable, const CNTK::Value& value, SequenceLayout& layout);

/// The shape of the variable's Value for a minibatch.
NDShape PaddedShape(const Variable& variable, const SequenceLayout& layout);
} // namespace lockstep
