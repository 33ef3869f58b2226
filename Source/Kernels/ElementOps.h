// The math of every elementwise primitive, written once. Each back end expands the table with its own numbers.
#pragma once

#include <cstddef>
#include <cstdint>

// X(name, operand count, formula). A formula sees the operands a, b and c. It may use + - * /, the comparisons
// == < > >=, Number(literal), Choose(comparison, then, else), Exponential, Logarithm and HyperbolicTangent.
// clang-format off
#define LOCKSTEP_ELEMENT_OPS(X)                                            \
    X(Copy,            1, a)                                               \
    X(Negate,          1, Number(-1) * a)                                  \
    X(Exp,             1, Exponential(a))                                  \
    X(Log,             1, Logarithm(a))                                    \
    X(Relu,            1, Choose(a < Number(0), Number(0), a))             \
    X(Sigmoid,         1, Number(1) / (Number(1) + Exponential(Number(0) - a))) \
    X(Tanh,            1, HyperbolicTangent(a))                            \
    X(Add,             2, a + b)                                           \
    X(Subtract,        2, a - b)                                           \
    X(Multiply,        2, a * b)                                           \
    X(Divide,          2, a / b)                                           \
    X(Equal,           2, Choose(a == b, Number(1), Number(0)))            \
    X(GreaterEqual,    2, Choose(a >= b, Number(1), Number(0)))            \
    X(ReluGradient,    2, Choose(a > Number(0), b, Number(0)))             \
    X(SigmoidGradient, 2, a * (Number(1) - a) * b)                         \
    X(TanhGradient,    2, (Number(1) - a * a) * b)                         \
    X(Select,          3, Choose(a == Number(0), c, b))
// clang-format on

namespace lockstep
{
/// The operands of a gradient op are the forward result and its gradient.
enum class ElementOp : uint8_t
{
#define LOCKSTEP_NAME(name, operands, formula) name,
    LOCKSTEP_ELEMENT_OPS(LOCKSTEP_NAME)
#undef LOCKSTEP_NAME
};

#define LOCKSTEP_COUNT(name, operands, formula) operands,
constexpr size_t ElementOpOperandCounts[] = {LOCKSTEP_ELEMENT_OPS(LOCKSTEP_COUNT)}; // NOLINT(modernize-avoid-c-arrays)
#undef LOCKSTEP_COUNT

constexpr size_t ElementOpCount = sizeof ElementOpOperandCounts / sizeof(size_t);

constexpr size_t OperandCount(ElementOp op)
{
    return ElementOpOperandCounts[static_cast<size_t>(op)];
}
} // namespace lockstep
