// What a back end is asked to run. Elementwise primitives and reductions only ever reach it fused.
#pragma once

#include "Base/Errors.h"
#include "IR/Primitives.h"

#include <map>
#include <optional>

namespace lockstep::ir
{
/// A slice of a tensor: `count` of every `stride` elements, from `first` on. With a count of 0 it is the whole.
struct Strip
{
    size_t first = 0;
    size_t count = 0;
    size_t stride = 0;

    bool IsWhole() const { return count == 0; }
    size_t Place(size_t index) const { return IsWhole() ? index : index / count * stride + first + index % count; }
};

/// Elementwise ops, and perhaps a trailing reduction, that make one pass over `space`.
/// Its values are numbered: first the instruction's inputs, then the literals, then the results of the ops.
struct Fused
{
    struct Op
    {
        ElementOp op = ElementOp::Copy;
        std::array<size_t, 3> operands{}; ///< Unused ones repeat the first.
    };

    struct Result
    {
        size_t value = 0;
        size_t output = 0;
        Strip strip{}; ///< Several results may fill one output side by side.
    };

    struct Slice
    {
        Type type;
        Strip strip;
    };

    Type space;
    std::vector<double> literals;
    std::vector<Op> ops;
    std::vector<Result> results;
    std::optional<ReduceOp> reduction; ///< Applies to the last result, which goes to the last output.
    std::map<size_t, Slice> slices{};  ///< By input, for those of which only a part is read.

    std::span<const Result> Unreduced() const { return std::span(results).first(results.size() - (reduction ? 1 : 0)); }

    Slice PartRead(size_t input, const Type& whole) const
    {
        const auto slice = slices.find(input);
        return slice == slices.end() ? Slice{whole, {}} : slice->second;
    }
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
