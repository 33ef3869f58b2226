// An encoder-decoder: the source and the target each have a sequence axis of their own.
#pragma once

#include "sequences/cells.h"

namespace probe
{
// For each step of `query`, the mean of the steps of `memory`, weighted by a softmax over their dot products with it.
inline FunctionPtr Attend(const Variable& query, const Variable& memory, const Variable& targetAxesLike)
{
    const std::vector<Variable> unpacked = Sequence::Unpack(memory, 0, false)->Outputs();
    const FunctionPtr keys = Sequence::BroadcastAs(unpacked[0], targetAxesLike);
    const FunctionPtr valid = Sequence::BroadcastAs(Reshape(unpacked[1], {1}, Axis(0), Axis(0)), targetAxesLike);
    const FunctionPtr match =
        ElementSelect(valid, ReduceSum(ElementTimes(keys, query), Axis(0)), Constant::Scalar(Precision(), -50));
    const FunctionPtr weights = Exp(Minus(match, ReduceLogSum(match, Axis(1))));
    return Reshape(ReduceSum(ElementTimes(keys, weights), Axis(1)), memory.Shape());
}

// A decoder that starts from the encoder's last state and attends to the encoder at every step.
inline FunctionPtr Decode(size_t size, const Variable& encoded, const Variable& target)
{
    const Variable before = State(size, target);
    const FunctionPtr context = Attend(before, encoded, target);
    const FunctionPtr h = Tanh(Plus(Affine("decoder", size, target),
                                    Times(Param("decoder_u", {size, 2 * size}), Splice({before, context}, Axis(0)))));
    return h->ReplacePlaceholders({{before, PastValue(h, Sequence::Last(encoded))}});
}
} // namespace probe
