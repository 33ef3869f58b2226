// Recurrent layers, as a program would write them.
#pragma once

#include "Support.h"

namespace support
{
using Delay = std::function<FunctionPtr(const Variable&)>;
using MakeWeights = std::function<Variable(const NDShape&)>;

inline FunctionPtr Past(const Variable& x)
{
    return PastValue(x);
}

inline FunctionPtr Future(const Variable& x)
{
    return FutureValue(x);
}

/// Builds the recurrence h = step(delay(h)), where h has the given shape.
inline FunctionPtr Loop(const NDShape& shape, const std::function<FunctionPtr(const Variable&)>& step,
                        const Delay& delay = Past)
{
    const Variable before = PlaceholderVariable(shape);
    const FunctionPtr h = step(before);
    return h->ReplacePlaceholders({{before, delay(h)}});
}

inline FunctionPtr Rnn(const MakeWeights& weights, size_t size, const Variable& x, const Delay& delay = Past)
{
    const Variable projected = Times(weights({size, x.Shape()[0]}), x);
    return Loop(
        {size}, [&](const Variable& before) { return Tanh(projected + Times(weights({size, size}), before)); }, delay);
}

/// Builds an LSTM. If `dropout` is not 0, it is applied to the candidate cell state, inside the loop.
inline FunctionPtr Lstm(const MakeWeights& weights, size_t size, const Variable& x, const Delay& delay = Past,
                        double dropout = 0)
{
    const Variable hBefore = PlaceholderVariable({size});
    const Variable cBefore = PlaceholderVariable({size});
    const Variable projected = Times(weights({4 * size, x.Shape()[0]}), x);
    const Variable gates = projected + Times(weights({4 * size, size}), hBefore);
    const auto gate = [&](int i) {
        return Slice(gates, {Axis(0)}, {i * static_cast<int>(size)}, {(i + 1) * static_cast<int>(size)});
    };
    const FunctionPtr candidate = dropout == 0 ? Tanh(gate(2)) : Dropout(Tanh(gate(2)), dropout, 7);
    const FunctionPtr c = ElementTimes(Sigmoid(gate(0)), cBefore) + ElementTimes(Sigmoid(gate(1)), candidate);
    const FunctionPtr h = ElementTimes(Sigmoid(gate(3)), Tanh(c));
    return h->ReplacePlaceholders({{hBefore, delay(h)}, {cBefore, delay(c)}});
}

/// Dot-product attention: for each step of `query`, returns the sum of the steps of `memory`, weighted by the softmax
/// of their dot products with that step.
inline FunctionPtr Attend(const Variable& query, const Variable& memory, const Variable& axesLike)
{
    const std::vector<Variable> unpacked = Sequence::Unpack(memory, 0, false)->Outputs();
    const Variable keys = Sequence::BroadcastAs(unpacked[0], axesLike);
    const Variable isValid = Sequence::BroadcastAs(Reshape(unpacked[1], {1}, Axis(0), Axis(0)), axesLike);
    const Variable match =
        ElementSelect(isValid, ReduceSum(ElementTimes(keys, query), Axis(0)), Constant::Scalar(-50.0));
    return Reshape(ReduceSum(ElementTimes(keys, Exp(match - ReduceLogSum(match, Axis(1)))), Axis(1)), memory.Shape());
}
} // namespace support
