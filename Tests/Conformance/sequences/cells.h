// Recurrent layers, built by closing a placeholder into a loop.
#pragma once

#include "sequences/ragged.h"

namespace probe
{
using Delay = std::function<FunctionPtr(const Variable&)>;

inline FunctionPtr Past(const Variable& x)
{
    return PastValue(x);
}
inline FunctionPtr Future(const Variable& x)
{
    return FutureValue(x);
}

inline Variable State(size_t size, const Variable& like)
{
    return PlaceholderVariable(NDShape{size}, like.DynamicAxes());
}

// The parameters are named after the layer: NAME_w for the input, NAME_u for the state and NAME_b.
inline FunctionPtr Affine(const std::string& name, size_t size, const Variable& x)
{
    return Plus(Times(Param(name + "_w", {size, x.Shape()[0]}), x), Param(name + "_b", {size}));
}

inline FunctionPtr Rows(const Variable& x, size_t part, size_t size)
{
    return Slice(x, {Axis(0)}, {int(part * size)}, {int((part + 1) * size)});
}

inline FunctionPtr Rnn(const std::string& name, size_t size, const Variable& x, const Delay& delay = Past)
{
    const Variable before = State(size, x);
    const FunctionPtr h = Tanh(Plus(Affine(name, size, x), Times(Param(name + "_u", {size, size}), before)));
    return h->ReplacePlaceholders({{before, delay(h)}});
}

inline FunctionPtr Gru(const std::string& name, size_t size, const Variable& x, const Delay& delay = Past)
{
    const Variable before = State(size, x);
    const FunctionPtr fromInput = Affine(name, 3 * size, x),
                      fromState = Times(Param(name + "_u", {3 * size, size}), before);
    const FunctionPtr keep = Sigmoid(Plus(Rows(fromInput, 0, size), Rows(fromState, 0, size)));
    const FunctionPtr reset = Sigmoid(Plus(Rows(fromInput, 1, size), Rows(fromState, 1, size)));
    const FunctionPtr fresh = Tanh(Plus(Rows(fromInput, 2, size), ElementTimes(reset, Rows(fromState, 2, size))));
    const FunctionPtr h = Plus(fresh, ElementTimes(keep, Minus(before, fresh)));
    return h->ReplacePlaceholders({{before, delay(h)}});
}

inline FunctionPtr Lstm(const std::string& name, size_t size, const Variable& x, const Delay& delay = Past)
{
    const Variable hBefore = State(size, x), cBefore = State(size, x);
    const FunctionPtr gates = Plus(Affine(name, 4 * size, x), Times(Param(name + "_u", {4 * size, size}), hBefore));
    const FunctionPtr c = Plus(ElementTimes(Sigmoid(Rows(gates, 0, size)), cBefore),
                               ElementTimes(Sigmoid(Rows(gates, 1, size)), Tanh(Rows(gates, 2, size))));
    const FunctionPtr h = ElementTimes(Sigmoid(Rows(gates, 3, size)), Tanh(c));
    return h->ReplacePlaceholders({{hBefore, delay(h)}, {cBefore, delay(c)}});
}

// The parameters of a function in the order of their names.
inline std::vector<Parameter> ParametersByName(const FunctionPtr& f)
{
    std::map<std::wstring, Parameter> byName;
    for (const Parameter& parameter : f->Parameters())
        byName.emplace(parameter.Name(), parameter);
    std::vector<Parameter> parameters;
    for (const auto& entry : byName)
        parameters.push_back(entry.second);
    return parameters;
}
} // namespace probe
