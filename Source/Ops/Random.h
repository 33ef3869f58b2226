// What the random operators share.
#pragma once

#include "Ops/Rules.h"

namespace lockstep
{
/// Adds the attributes of a random operator: the seed, which may be the next automatic one, and CNTK's offset.
Dictionary Seeded(Dictionary attributes, unsigned long seed);

/// The Operator::normalize of a random operator. It adds a seed if a model file was too old to have one.
void SupplySeed(const OpUse& use, Dictionary& attributes);

/// Uniform random numbers in [0, 1), with `dims` for each row of the result. Different streams are independent.
ir::Expr Uniform(const Lowered& use, const ir::Dims& dims, uint64_t stream = 0);

/// Exponentially distributed random numbers with a mean of 1. None of them is 0 or infinite.
ir::Expr Exponential(const Lowered& use, const ir::Dims& dims, uint64_t stream = 0);
} // namespace lockstep
