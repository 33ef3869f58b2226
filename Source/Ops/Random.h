// What the random operators share.
#pragma once

#include "Ops/Rules.h"

namespace lockstep
{
/// Adds the seed, or the next automatic one, and CNTK's count of numbers drawn.
Dictionary Seeded(Dictionary attributes, unsigned long seed);

/// The operators in early files have no seed.
void SupplySeed(const OpUse& use, Dictionary& attributes);

/// In [0, 1), for each row of the result. Each of an operator's streams is independent of the others.
ir::Expr Uniform(const Lowered& use, const ir::Dims& dims, uint64_t stream = 0);

/// Exponentially distributed with a mean of 1. It is never 0 or infinite.
ir::Expr Exponential(const Lowered& use, const ir::Dims& dims, uint64_t stream = 0);
} // namespace lockstep
