// Computes the row tables, through which a plan learns the lengths of its sequences.
#pragma once

#include "IR/Primitives.h"
#include "Tensor/SequenceLayout.h"

namespace lockstep
{
/// Fills `values` with one number for each row of `layouts[layout]`. Throws if the layouts are incompatible.
void FillRowTable(const ir::RowTable& table, size_t layout, std::span<const SequenceLayout> layouts,
                  std::vector<double>& values);
} // namespace lockstep
