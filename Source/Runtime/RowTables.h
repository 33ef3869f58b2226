// Working out the tables through which a plan knows the lengths of its sequences.
#pragma once

#include "IR/RowTable.h"
#include "Tensor/SequenceLayout.h"

namespace lockstep
{
/// Gives `values` one for each row of `layouts[layout]`. Throws if the layouts do not fit each other.
void FillRowTable(const ir::RowTable& table, size_t layout, std::span<const SequenceLayout> layouts,
                  std::vector<double>& values);
} // namespace lockstep
