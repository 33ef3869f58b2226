// How a Value's axes map to a variable's samples and sequences.
#pragma once

#include "Graph/Variable.h"
#include "Lockstep/Value.h"
#include "Tensor/SequenceLayout.h"

namespace lockstep
{
using CNTK::ValuePtr;

/// The variable's shape, with the sizes that `value` has where it is free or inferred.
NDShape SampleShape(const Variable& variable, const CNTK::Value& value);

/// Fills `layout` with the sequence lengths of `value`. Throws unless `value` fits `variable`, with samples of the
/// given shape. A reader knows neither the model's shapes nor its precision, so a reader's value needs only the right
/// number of elements in each sample.
void ReadLayout(const Variable& variable, const NDShape& sampleShape, const CNTK::Value& value, SequenceLayout& layout);
} // namespace lockstep
