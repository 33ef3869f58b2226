// What a back end is asked to run. Elementwise primitives and reductions only ever reach it fused.
#pragma once

#include "IR/Primitives.h"

#include <optional>

namespace lockstep::ir
{
/// Elementwise ops, and perhaps a trailing reduction, that make one pass over `space`.
/// Its values are numbered: first the instruction's inputs, then the literals, then the results of the ops.
struct Fused
{
    struct Op
    {
        ElementOp op = ElementOp::Copy;
        std::array<size_t, 3> operands{}; ///< Unused ones repeat the first.
    };

    Type space;
    std::vector<double> literals;
    std::vector<Op> ops;
    std::vector<size_t> results;       ///< The value that goes to each output.
    std::optional<ReduceOp> reduction; ///< Applies to the last output.
};

using Operation = std::variant<Fused, Iota, Random, Convert, Transpose, MatMul, Convolution, Pool, PoolGradient>;

struct Instruction
{
    Operation operation;
    std::vector<Type> inputs;
    std::vector<Type> outputs;
};
} // namespace lockstep::ir
