// Operators that work element by element. The axes of several operands are matched from the first one on; a missing
// axis, or one of size 1, is broadcast.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// Arithmetic.

CNTK_API FunctionPtr Negate(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Abs(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Square(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Exp(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Floor(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Ceil(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Plus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");
CNTK_API FunctionPtr Minus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");
CNTK_API FunctionPtr ElementTimes(const Variable& leftOperand, const Variable& rightOperand,
                                  const std::wstring& name = L"");
CNTK_API FunctionPtr LogAddExp(const Variable& leftOperand, const Variable& rightOperand,
                               const std::wstring& name = L"");

/// Halves go up.
CNTK_API FunctionPtr Round(const Variable& operand, const std::wstring& name = L"");

/// Where mathematics has no value, these give CNTK's: 0, or -85.1 for the logarithm of anything below 1e-37.
CNTK_API FunctionPtr Reciprocal(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Sqrt(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Log(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ElementDivide(const Variable& leftOperand, const Variable& rightOperand,
                                   const std::wstring& name = L"");
CNTK_API FunctionPtr Pow(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// On a tie the right operand gets the gradient.
CNTK_API FunctionPtr ElementMax(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");
CNTK_API FunctionPtr ElementMin(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");

/// The bounds get no gradient.
CNTK_API FunctionPtr Clip(const Variable& operand, const Variable& min, const Variable& max,
                          const std::wstring& name = L"");
CNTK_API FunctionPtr Sum(const std::vector<Variable>& operands, const std::wstring& name = L"");
CNTK_API FunctionPtr Mean(const std::vector<Variable>& operands, const std::wstring& name = L"");

inline FunctionPtr operator-(const Variable& operand)
{
    return Negate(operand);
}

inline FunctionPtr operator+(const Variable& leftOperand, const Variable& rightOperand)
{
    return Plus(leftOperand, rightOperand);
}

inline FunctionPtr operator-(const Variable& leftOperand, const Variable& rightOperand)
{
    return Minus(leftOperand, rightOperand);
}

// Trigonometry.

CNTK_API FunctionPtr Sin(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Cos(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Tan(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Asin(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Acos(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Atan(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Sinh(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Cosh(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Tanh(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Asinh(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Atanh(const Variable& operand, const std::wstring& name = L"");

// Activations.

CNTK_API FunctionPtr ReLU(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Sigmoid(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Softplus(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Softsign(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ELU(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ELU(const Variable& operand, double alpha, const std::wstring& name = L"");
CNTK_API FunctionPtr SELU(const Variable& operand, double gamma = 1.0507009873554804934193349852946,
                          double alpha = 1.6732632423543772848170429916717, const std::wstring& name = L"");
CNTK_API FunctionPtr LeakyReLU(const Variable& operand, double alpha, const std::wstring& name = L"");
CNTK_API FunctionPtr PReLU(const Variable& alpha, const Variable& operand, const std::wstring& name = L"");

/// `alpha * operand + beta`, kept between 0 and 1.
CNTK_API FunctionPtr HardSigmoid(const Variable& operand, float alpha, float beta, const std::wstring& name = L"");

/// 1 for a positive element and -1 for any other. The gradient passes through where the operand is within [-1, 1].
CNTK_API FunctionPtr StraightThrough(const Variable& operand, const std::wstring& name = L"");

// Comparisons and logic give 1 or 0, and pass no gradient.

CNTK_API FunctionPtr Equal(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");
CNTK_API FunctionPtr NotEqual(const Variable& leftOperand, const Variable& rightOperand,
                              const std::wstring& name = L"");
CNTK_API FunctionPtr Less(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");
CNTK_API FunctionPtr LessEqual(const Variable& leftOperand, const Variable& rightOperand,
                               const std::wstring& name = L"");
CNTK_API FunctionPtr Greater(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");
CNTK_API FunctionPtr GreaterEqual(const Variable& leftOperand, const Variable& rightOperand,
                                  const std::wstring& name = L"");

/// Only a positive element counts as true.
CNTK_API FunctionPtr ElementNot(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ElementAnd(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");
CNTK_API FunctionPtr ElementOr(const Variable& leftOperand, const Variable& rightOperand,
                               const std::wstring& name = L"");
CNTK_API FunctionPtr ElementXor(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");

/// Any condition but 0 counts as true.
CNTK_API FunctionPtr ElementSelect(const Variable& condition, const Variable& thenOperand, const Variable& elseOperand,
                                   const std::wstring& name = L"");

// Others.

CNTK_API FunctionPtr StopGradient(const Variable& operand, const std::wstring& name = L"");

/// A result in Float16 can only be cast back, which leaves it rounded.
CNTK_API FunctionPtr Cast(const Variable& nodeInput, DataType outputType, const std::wstring& name = L"");

CNTK_API FunctionPtr ConstantLike(const Variable& operand, double value, const std::wstring& name = L"");
CNTK_API FunctionPtr ZerosLike(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr OnesLike(const Variable& operand, const std::wstring& name = L"");

/// The identity matrix, for a matrix or a batch of vectors. It is always stored dense.
CNTK_API FunctionPtr EyeLike(const Variable& operand, bool isOutputSparse, const std::wstring& name = L"");

/// Repeats an operand without dynamic axes for every sample of `axesAsOperand`.
CNTK_API FunctionPtr ReconcileDynamicAxes(const Variable& operand, const Variable& axesAsOperand,
                                          const std::wstring& name = L"");

/// Stands for an operator of another runtime, so that a model can be saved for it. It cannot be evaluated.
CNTK_API FunctionPtr CustomProxyOp(const std::vector<Variable>& operands, const std::wstring& customOp,
                                   const NDShape& outputShape, DataType outputType, const std::wstring& name = L"");

namespace Internal
{
CNTK_API FunctionPtr ZeroesWithDynamicAxesLike(const Variable& operand);
} // namespace Internal
} // namespace CNTK
