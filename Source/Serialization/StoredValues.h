// The values of parameters and constants in a checkpoint, by their index in a list.
#pragma once

#include "Lockstep/Variable.h"

namespace lockstep
{
/// Keeps only the parameters and constants whose values are dense and writable.
std::vector<CNTK::Variable> Writable(std::vector<CNTK::Variable> variables);

void StoreValue(CNTK::Dictionary& saved, const std::vector<CNTK::Variable>& variables, size_t index);

/// Throws if RestoreValues would.
void CheckValues(const CNTK::Dictionary& saved, const std::vector<CNTK::Variable>& variables);

/// Variables without a saved value stay as they are.
void RestoreValues(const CNTK::Dictionary& saved, const std::vector<CNTK::Variable>& variables);
} // namespace lockstep
