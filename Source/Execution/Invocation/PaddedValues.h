// Turns the packed rows of a plan into the padded Values of the public API.
#pragma once

#include "Graph/Operator.h"
#include "Runtime/Packing.h"
#include "Values/ValueLayout.h"

namespace lockstep
{
/// The shape of the Value for a variable that has `type` in a plan.
inline NDShape PaddedShape(const Variable& variable, const ir::Type& type, const SequenceLayout& layout)
{
    return ShapeOf(type.dims).AppendShape(
        NDShape{layout.Steps(), layout.Sequences()}.SubShape(2 - variable.DynamicAxes().size()));
}

/// Copies packed rows into a new Value.
inline ValuePtr Unpacked(const Variable& variable, const ir::Type& type, const SequenceLayout& layout,
                         const Place& rows)
{
    const auto padded = std::make_shared<NDArrayView>(type.element, PaddedShape(variable, type, layout), rows.device);
    Unpack(rows.memory, layout, type, *padded);
    return std::make_shared<CNTK::Value>(padded, layout.Mask());
}
} // namespace lockstep
