// The elementwise operators that are one formula each.
#include "Ops/Rules.h"

using namespace lockstep;

// X(public function, op code, formula)
// clang-format off
#define LOCKSTEP_UNARY_OPERATORS(X) \
    X(Negate, Negate, Mapped<ElementOp::Negate>) \
    X(Abs, Abs, Mapped<ElementOp::Abs>) \
    X(Floor, Floor, Mapped<ElementOp::Floor>) \
    X(Reciprocal, Reciprocal, Mapped<ElementOp::Reciprocal>) \
    X(Sqrt, Sqrt, Mapped<ElementOp::Sqrt>) \
    X(Exp, Exp, Mapped<ElementOp::Exp>) \
    X(Log, Log, Mapped<ElementOp::ClippedLog>) \
    X(ReLU, ReLU, Mapped<ElementOp::Relu>) \
    X(ELU, ELU, Mapped<ElementOp::Elu>) \
    X(Sin, Sin, Mapped<ElementOp::Sin>) \
    X(Cos, Cos, Mapped<ElementOp::Cos>) \
    X(Tan, Tan, Mapped<ElementOp::Tan>) \
    X(Asin, Asin, Mapped<ElementOp::Asin>) \
    X(Acos, Acos, Mapped<ElementOp::Acos>) \
    X(Atan, Atan, Mapped<ElementOp::Atan>) \
    X(Sinh, Sinh, Mapped<ElementOp::Sinh>) \
    X(Cosh, Cosh, Mapped<ElementOp::Cosh>) \
    X(Tanh, Tanh, Mapped<ElementOp::Tanh>) \
    X(Asinh, Asinh, Mapped<ElementOp::Asinh>) \
    X(Atanh, Atanh, Mapped<ElementOp::Atanh>) \
    X(Sigmoid, StableSigmoid, Mapped<ElementOp::Sigmoid>) \
    X(StraightThrough, StraightThrough, LowerStraightThrough) \
    X(StopGradient, StopGradient, LowerStopGradient)

#define LOCKSTEP_BINARY_OPERATORS(X) \
    X(Plus, Plus, Mapped<ElementOp::Add>) \
    X(Minus, Minus, Mapped<ElementOp::Subtract>) \
    X(ElementTimes, ElementTimes, Mapped<ElementOp::Multiply>) \
    X(LogAddExp, LogPlus, Mapped<ElementOp::LogAddExp>) \
    X(Pow, Pow, Mapped<ElementOp::Power>) \
    X(Equal, Equal, Mapped<ElementOp::Equal>) \
    X(NotEqual, NotEqual, LowerNotEqual) \
    X(Less, Less, Mapped<ElementOp::Less>) \
    X(LessEqual, LessEqual, Swapped<ElementOp::GreaterEqual>) \
    X(Greater, Greater, Swapped<ElementOp::Less>) \
    X(GreaterEqual, GreaterEqual, Mapped<ElementOp::GreaterEqual>)
// clang-format on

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

Definition Pointwise(OpCode code, size_t operands, ir::Expr (*lower)(const Lowered&)) noexcept
{
    return Definition({.code = code, .operands = {operands}, .outputShape = BroadcastShape, .lower = lower});
}

#define LOCKSTEP_UNARY(function, code, lower) Pointwise(OpCode::code, 1, lower),
#define LOCKSTEP_BINARY(function, code, lower) Pointwise(OpCode::code, 2, lower),
[[maybe_unused]] const std::array Formulas{
    Pointwise(OpCode::Clip, 3, LowerClip), Pointwise(OpCode::Select, 3, Mapped<ElementOp::Select>),
    Pointwise(OpCode::Sigmoid, 1, Mapped<ElementOp::Sigmoid>), // This and the next are only found in files.
    Pointwise(OpCode::Pass, 1, FirstInput),
    LOCKSTEP_UNARY_OPERATORS(LOCKSTEP_UNARY) LOCKSTEP_BINARY_OPERATORS(LOCKSTEP_BINARY)};
#undef LOCKSTEP_UNARY
#undef LOCKSTEP_BINARY
} // namespace

#define LOCKSTEP_UNARY(function, code, lower)                                                                          \
    FunctionPtr function(const Variable& operand, const std::wstring& name)                                            \
    {                                                                                                                  \
        return Apply(OpCode::code, {operand}, {}, name);                                                               \
    }
LOCKSTEP_UNARY_OPERATORS(LOCKSTEP_UNARY)

#define LOCKSTEP_BINARY(function, code, lower)                                                                         \
    FunctionPtr function(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)          \
    {                                                                                                                  \
        return Apply(OpCode::code, {leftOperand, rightOperand}, {}, name);                                             \
    }
LOCKSTEP_BINARY_OPERATORS(LOCKSTEP_BINARY)

FunctionPtr Clip(const Variable& operand, const Variable& min, const Variable& max, const std::wstring& name)
{
    return Apply(OpCode::Clip, {operand, min, max}, {}, name);
}

FunctionPtr ElementSelect(const Variable& condition, const Variable& thenOperand, const Variable& elseOperand,
                          const std::wstring& name)
{
    return Apply(OpCode::Select, {condition, thenOperand, elseOperand}, {}, name);
}
} // namespace CNTK
