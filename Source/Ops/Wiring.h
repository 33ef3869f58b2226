// An operator that only the library itself applies.
#pragma once

#include "Lockstep/Function.h"

namespace lockstep
{
/// Returns this rank's term of a value without dynamic axes, for a caller that adds the ranks' results up later.
/// Fetching the term of a sum over the samples needs no exchange. Outside a distributed pass, and in CNTK, this is an
/// Alias.
CNTK::FunctionPtr RankTerm(const CNTK::Variable& operand);
} // namespace lockstep
