// The elementwise operators that are primitives. Each takes one line in the list at the end of this file.
#include "Ops/Rules.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
template <ElementOp Op>
ir::Expr Mapped(const Lowered& use)
{
    return ir::Map(Op, use.inputs);
}

template <ElementOp Op>
ir::Expr Swapped(const Lowered& use)
{
    return ir::Map(Op, {use.inputs[1], use.inputs[0]});
}

ir::Expr LowerNotEqual(const Lowered& use)
{
    return Literal(use, 1) - ir::Map(ElementOp::Equal, use.inputs);
}

ir::Expr LowerStopGradient(const Lowered& use)
{
    return Detached(use.inputs[0]);
}

ir::Expr LowerStraightThrough(const Lowered& use)
{
    const ir::Expr x = use.inputs[0];
    const ir::Expr zero = Literal(use, 0);
    const ir::Expr one = Literal(use, 1);
    return WithGradientOf(Selected(IsLess(zero, x), one, Literal(use, -1)),
                          Selected(IsLess(one, ir::Map(ElementOp::Abs, {x})), zero, x));
}

ir::Expr LowerClip(const Lowered& use)
{
    const ir::Expr x = use.inputs[0];
    const ir::Expr low = Detached(use.inputs[1]);
    const ir::Expr high = Detached(use.inputs[2]);
    return Selected(IsLess(x, low), low, Selected(IsLess(high, x), high, x));
}

// The public Sigmoid applies StableSigmoid, and Alias applies NoOp. These two operators occur only in model files.
const Definition olderSigmoid({.name = L"Sigmoid", .outputShape = BroadcastShape, .lower = Mapped<ElementOp::Sigmoid>});
const Definition pass({.name = L"Pass", .outputShape = BroadcastShape, .lower = FirstInput});
} // namespace

// Registers an operator. Further arguments are designated initializers of its properties.
#define LOCKSTEP_ELEMENTWISE(function, opName, operandCount, lowering, ...)                                            \
    const Definition function##Definition({.name = L"" #opName,                                                        \
                                           .elementwiseFunction = L"" #function,                                       \
                                           .operands = {operandCount},                                                 \
                                           .outputShape = BroadcastShape,                                              \
                                           .lower = (lowering),                                                        \
                                           __VA_ARGS__});

// These two macros also define the public function. Their arguments are the name of that function, the name of the
// operator, and its lowering.
#define LOCKSTEP_UNARY(function, opName, ...)                                                                          \
    LOCKSTEP_ELEMENTWISE(function, opName, 1, __VA_ARGS__)                                                             \
    FunctionPtr function(const Variable& operand, const std::wstring& name)                                            \
    {                                                                                                                  \
        return Apply(L"" #opName, {operand}, {}, name);                                                                \
    }
#define LOCKSTEP_BINARY(function, opName, ...)                                                                         \
    LOCKSTEP_ELEMENTWISE(function, opName, 2, __VA_ARGS__)                                                             \
    FunctionPtr function(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)          \
    {                                                                                                                  \
        return Apply(L"" #opName, {leftOperand, rightOperand}, {}, name);                                              \
    }

LOCKSTEP_UNARY(Negate, Negate, Mapped<ElementOp::Negate>)
LOCKSTEP_UNARY(Abs, Abs, Mapped<ElementOp::Abs>)
LOCKSTEP_UNARY(Floor, Floor, Mapped<ElementOp::Floor>)
LOCKSTEP_UNARY(Reciprocal, Reciprocal, Mapped<ElementOp::Reciprocal>)
LOCKSTEP_UNARY(Sqrt, Sqrt, Mapped<ElementOp::Sqrt>)
LOCKSTEP_UNARY(Exp, Exp, Mapped<ElementOp::Exp>)
LOCKSTEP_UNARY(Log, Log, Mapped<ElementOp::ClippedLog>)
LOCKSTEP_UNARY(ReLU, ReLU, Mapped<ElementOp::Relu>)
LOCKSTEP_UNARY(ELU, ELU, Mapped<ElementOp::Elu>)
LOCKSTEP_UNARY(Sin, Sin, Mapped<ElementOp::Sin>)
LOCKSTEP_UNARY(Cos, Cos, Mapped<ElementOp::Cos>)
LOCKSTEP_UNARY(Tan, Tan, Mapped<ElementOp::Tan>)
LOCKSTEP_UNARY(Asin, Asin, Mapped<ElementOp::Asin>)
LOCKSTEP_UNARY(Acos, Acos, Mapped<ElementOp::Acos>)
LOCKSTEP_UNARY(Atan, Atan, Mapped<ElementOp::Atan>)
LOCKSTEP_UNARY(Sinh, Sinh, Mapped<ElementOp::Sinh>)
LOCKSTEP_UNARY(Cosh, Cosh, Mapped<ElementOp::Cosh>)
LOCKSTEP_UNARY(Tanh, Tanh, Mapped<ElementOp::Tanh>)
LOCKSTEP_UNARY(Asinh, Asinh, Mapped<ElementOp::Asinh>)
LOCKSTEP_UNARY(Atanh, Atanh, Mapped<ElementOp::Atanh>)
LOCKSTEP_UNARY(Sigmoid, StableSigmoid, Mapped<ElementOp::Sigmoid>)
LOCKSTEP_UNARY(StraightThrough, StraightThrough, LowerStraightThrough)
LOCKSTEP_UNARY(StopGradient, StopGradient, LowerStopGradient)

LOCKSTEP_BINARY(Plus, Plus, Mapped<ElementOp::Add>, .infersOperandRank = true)
LOCKSTEP_BINARY(Minus, Minus, Mapped<ElementOp::Subtract>, .infersOperandRank = true)
LOCKSTEP_BINARY(ElementTimes, ElementTimes, Mapped<ElementOp::Multiply>, .infersOperandRank = true)
LOCKSTEP_BINARY(LogAddExp, LogPlus, Mapped<ElementOp::LogAddExp>)
LOCKSTEP_BINARY(Pow, Pow, Mapped<ElementOp::Power>)
LOCKSTEP_BINARY(Equal, Equal, Mapped<ElementOp::Equal>)
LOCKSTEP_BINARY(NotEqual, NotEqual, LowerNotEqual)
LOCKSTEP_BINARY(Less, Less, Mapped<ElementOp::Less>)
LOCKSTEP_BINARY(LessEqual, LessEqual, Swapped<ElementOp::GreaterEqual>)
LOCKSTEP_BINARY(Greater, Greater, Swapped<ElementOp::Less>)
LOCKSTEP_BINARY(GreaterEqual, GreaterEqual, Mapped<ElementOp::GreaterEqual>)

LOCKSTEP_ELEMENTWISE(Clip, Clip, 3, LowerClip)
LOCKSTEP_ELEMENTWISE(ElementSelect, Select, 3, Mapped<ElementOp::Select>)

FunctionPtr Clip(const Variable& operand, const Variable& min, const Variable& max, const std::wstring& name)
{
    return Apply(L"Clip", {operand, min, max}, {}, name);
}

FunctionPtr ElementSelect(const Variable& condition, const Variable& thenOperand, const Variable& elseOperand,
                          const std::wstring& name)
{
    return Apply(L"Select", {condition, thenOperand, elseOperand}, {}, name);
}
} // namespace CNTK
