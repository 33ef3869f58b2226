// What a back end is asked to run. Elementwise primitives and reductions only ever reach it fused.
#pragma once

#include "Base/Errors.h"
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

using Operation =
    std::variant<Fused, External, Iota, Random, Convert, Transpose, Splice, Gather, ScatterAdd, GatherRows, ScatterRows,
                 TopK, Alignment, MatMul, Convolution, Pool, PoolGradient, Unpool, RegionPool, RegionPoolGradient>;

struct Instruction
{
    Operation operation;
    std::vector<Type> inputs;
    std::vector<Type> outputs;

    /// For back ends, which never get an External: the runtime makes those calls itself.
    template <typename Visitor>
    auto Visit(const Visitor& visitor) const
    {
        return std::visit(
            [&]<typename Kind>(const Kind& kind) -> std::invoke_result_t<Visitor, const Fused&> {
                if constexpr (std::is_same_v<Kind, External>)
                    ThrowLogicError("a back end was given a call to a program's own function");
                else
                    return visitor(kind);
            },
            operation);
    }
};
} // namespace lockstep::ir
