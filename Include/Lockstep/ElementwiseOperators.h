// Operators that work element by element. The axes of several operands are matched from the first axis on, and an axis
// that is missing or has size 1 is broadcast. In the comments, x is the only operand, and a and b are the left and
// right.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// Arithmetic.

/// Computes -x.
CNTK_API FunctionPtr Negate(const Variable& operand, const std::wstring& name = L"");

/// Computes |x|.
CNTK_API FunctionPtr Abs(const Variable& operand, const std::wstring& name = L"");

/// Computes x * x.
CNTK_API FunctionPtr Square(const Variable& operand, const std::wstring& name = L"");

/// Computes e to the power x.
CNTK_API FunctionPtr Exp(const Variable& operand, const std::wstring& name = L"");

/// Rounds x down to an integer.
CNTK_API FunctionPtr Floor(const Variable& operand, const std::wstring& name = L"");

/// Rounds x up to an integer.
CNTK_API FunctionPtr Ceil(const Variable& operand, const std::wstring& name = L"");

/// Computes a + b.
CNTK_API FunctionPtr Plus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// Computes a - b.
CNTK_API FunctionPtr Minus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// Computes a * b for each element. Times is the matrix product.
CNTK_API FunctionPtr ElementTimes(const Variable& leftOperand, const Variable& rightOperand,
                                  const std::wstring& name = L"");

/// Computes log(exp(a) + exp(b)) without overflow.
CNTK_API FunctionPtr LogAddExp(const Variable& leftOperand, const Variable& rightOperand,
                               const std::wstring& name = L"");

/// Rounds x to the nearest integer. Halves are rounded toward positive infinity.
CNTK_API FunctionPtr Round(const Variable& operand, const std::wstring& name = L"");

/// Computes 1 / x, or 0 where x is 0.
CNTK_API FunctionPtr Reciprocal(const Variable& operand, const std::wstring& name = L"");

/// Computes the square root of x, or 0 where x is negative.
CNTK_API FunctionPtr Sqrt(const Variable& operand, const std::wstring& name = L"");

/// Computes the natural logarithm of x, or -85.1 where x is below 1e-37.
CNTK_API FunctionPtr Log(const Variable& operand, const std::wstring& name = L"");

/// Computes a / b, or 0 where b is 0.
CNTK_API FunctionPtr ElementDivide(const Variable& leftOperand, const Variable& rightOperand,
                                   const std::wstring& name = L"");

/// Computes a to the power b. The result is 1 where b is 0, and otherwise 0 where a is 0.
CNTK_API FunctionPtr Pow(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// Takes the larger of a and b. Where they are equal, b gets the gradient.
CNTK_API FunctionPtr ElementMax(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");

/// Takes the smaller of a and b. Where they are equal, b gets the gradient.
CNTK_API FunctionPtr ElementMin(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");

/// Limits `operand` to the range from `min` to `max`. The bounds get no gradient.
CNTK_API FunctionPtr Clip(const Variable& operand, const Variable& min, const Variable& max,
                          const std::wstring& name = L"");

/// Adds one or more operands element by element. ReduceSum adds along an axis.
CNTK_API FunctionPtr Sum(const std::vector<Variable>& operands, const std::wstring& name = L"");

/// Averages one or more operands element by element. ReduceMean averages along an axis.
CNTK_API FunctionPtr Mean(const std::vector<Variable>& operands, const std::wstring& name = L"");

/// This is the same as Negate.
inline FunctionPtr operator-(const Variable& operand)
{
    return Negate(operand);
}

/// This is the same as Plus.
inline FunctionPtr operator+(const Variable& leftOperand, const Variable& rightOperand)
{
    return Plus(leftOperand, rightOperand);
}

/// This is the same as Minus.
inline FunctionPtr operator-(const Variable& leftOperand, const Variable& rightOperand)
{
    return Minus(leftOperand, rightOperand);
}

// Trigonometry. Angles are in radians.

/// Computes the sine of x.
CNTK_API FunctionPtr Sin(const Variable& operand, const std::wstring& name = L"");

/// Computes the cosine of x.
CNTK_API FunctionPtr Cos(const Variable& operand, const std::wstring& name = L"");

/// Computes the tangent of x.
CNTK_API FunctionPtr Tan(const Variable& operand, const std::wstring& name = L"");

/// Computes the inverse sine of x, for x from -1 to 1.
CNTK_API FunctionPtr Asin(const Variable& operand, const std::wstring& name = L"");

/// Computes the inverse cosine of x, for x from -1 to 1.
CNTK_API FunctionPtr Acos(const Variable& operand, const std::wstring& name = L"");

/// Computes the inverse tangent of x.
CNTK_API FunctionPtr Atan(const Variable& operand, const std::wstring& name = L"");

/// Computes the hyperbolic sine of x.
CNTK_API FunctionPtr Sinh(const Variable& operand, const std::wstring& name = L"");

/// Computes the hyperbolic cosine of x.
CNTK_API FunctionPtr Cosh(const Variable& operand, const std::wstring& name = L"");

/// Computes the hyperbolic tangent of x.
CNTK_API FunctionPtr Tanh(const Variable& operand, const std::wstring& name = L"");

/// Computes the inverse hyperbolic sine of x.
CNTK_API FunctionPtr Asinh(const Variable& operand, const std::wstring& name = L"");

/// Computes the inverse hyperbolic tangent of x, for x between -1 and 1.
CNTK_API FunctionPtr Atanh(const Variable& operand, const std::wstring& name = L"");

// Activations.

/// Computes max(x, 0).
CNTK_API FunctionPtr ReLU(const Variable& operand, const std::wstring& name = L"");

/// Computes 1 / (1 + exp(-x)).
CNTK_API FunctionPtr Sigmoid(const Variable& operand, const std::wstring& name = L"");

/// Computes log(1 + exp(x)) without overflow.
CNTK_API FunctionPtr Softplus(const Variable& operand, const std::wstring& name = L"");

/// Computes x / (1 + |x|).
CNTK_API FunctionPtr Softsign(const Variable& operand, const std::wstring& name = L"");

/// Computes alpha * (exp(x) - 1) where x is negative, and x elsewhere. Without `alpha`, the factor is 1.
CNTK_API FunctionPtr ELU(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ELU(const Variable& operand, double alpha, const std::wstring& name = L"");

/// Computes gamma * ELU(x, alpha). The defaults are the self-normalizing constants.
CNTK_API FunctionPtr SELU(const Variable& operand, double gamma = 1.0507009873554804934193349852946,
                          double alpha = 1.6732632423543772848170429916717, const std::wstring& name = L"");

/// Computes alpha * x where x is negative, and x elsewhere.
CNTK_API FunctionPtr LeakyReLU(const Variable& operand, double alpha, const std::wstring& name = L"");

/// Works like LeakyReLU with a slope that is a variable, and so can be learned. The slope is the first argument.
CNTK_API FunctionPtr PReLU(const Variable& alpha, const Variable& operand, const std::wstring& name = L"");

/// Computes alpha * x + beta, limited to the range from 0 to 1.
CNTK_API FunctionPtr HardSigmoid(const Variable& operand, float alpha, float beta, const std::wstring& name = L"");

/// Gives 1 where x is positive, and -1 elsewhere. The gradient passes through unchanged where |x| <= 1, and is 0
/// elsewhere.
CNTK_API FunctionPtr StraightThrough(const Variable& operand, const std::wstring& name = L"");

// Comparisons and logic. These operators pass no gradient, except that ElementSelect passes it to the chosen operand.

/// Gives 1 where a == b, and 0 elsewhere.
CNTK_API FunctionPtr Equal(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// Gives 1 where a != b, and 0 elsewhere.
CNTK_API FunctionPtr NotEqual(const Variable& leftOperand, const Variable& rightOperand,
                              const std::wstring& name = L"");

/// Gives 1 where a < b, and 0 elsewhere.
CNTK_API FunctionPtr Less(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// Gives 1 where a <= b, and 0 elsewhere.
CNTK_API FunctionPtr LessEqual(const Variable& leftOperand, const Variable& rightOperand,
                               const std::wstring& name = L"");

/// Gives 1 where a > b, and 0 elsewhere.
CNTK_API FunctionPtr Greater(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// Gives 1 where a >= b, and 0 elsewhere.
CNTK_API FunctionPtr GreaterEqual(const Variable& leftOperand, const Variable& rightOperand,
                                  const std::wstring& name = L"");

/// Gives 0 where x is positive, and 1 elsewhere.
CNTK_API FunctionPtr ElementNot(const Variable& operand, const std::wstring& name = L"");

/// Gives 1 where both a and b are positive, and 0 elsewhere.
CNTK_API FunctionPtr ElementAnd(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");

/// Gives 1 where a or b is positive, and 0 elsewhere.
CNTK_API FunctionPtr ElementOr(const Variable& leftOperand, const Variable& rightOperand,
                               const std::wstring& name = L"");

/// Gives 1 where exactly one of a and b is positive, and 0 elsewhere.
CNTK_API FunctionPtr ElementXor(const Variable& leftOperand, const Variable& rightOperand,
                                const std::wstring& name = L"");

/// Takes `thenOperand` where `condition` is not 0, and `elseOperand` elsewhere.
CNTK_API FunctionPtr ElementSelect(const Variable& condition, const Variable& thenOperand, const Variable& elseOperand,
                                   const std::wstring& name = L"");

// Others.

/// Gives x unchanged, and passes no gradient back to it.
CNTK_API FunctionPtr StopGradient(const Variable& operand, const std::wstring& name = L"");

/// Converts x to `outputType`. A Float16 result can only be cast back, which leaves it rounded to half precision.
CNTK_API FunctionPtr Cast(const Variable& nodeInput, DataType outputType, const std::wstring& name = L"");

/// Gives a tensor filled with `value` that has the shape and the dynamic axes of x.
CNTK_API FunctionPtr ConstantLike(const Variable& operand, double value, const std::wstring& name = L"");

/// This is the same as ConstantLike with the value 0.
CNTK_API FunctionPtr ZerosLike(const Variable& operand, const std::wstring& name = L"");

/// This is the same as ConstantLike with the value 1.
CNTK_API FunctionPtr OnesLike(const Variable& operand, const std::wstring& name = L"");

/// Gives an identity matrix in the shape of x, which must be a matrix or a batch of vectors. The result is stored
/// dense, whatever `isOutputSparse` says.
CNTK_API FunctionPtr EyeLike(const Variable& operand, bool isOutputSparse, const std::wstring& name = L"");

/// Gives `operand` the dynamic axes of `axesAsOperand`. An operand that lacks an axis is repeated along it. An operand
/// on another sequence axis must have sequences of the same lengths, or a single step in each, which is then repeated.
CNTK_API FunctionPtr ReconcileDynamicAxes(const Variable& operand, const Variable& axesAsOperand,
                                          const std::wstring& name = L"");

/// Like ReconcileDynamicAxes, except that one sample for each sequence is never repeated over several steps: different
/// lengths are always an error. CNTK reads a saved model's node as ReconcileDynamicAxes.
CNTK_API FunctionPtr ReconcileEqualLengths(const Variable& operand, const Variable& axesAsOperand,
                                           const std::wstring& name = L"");

/// Stands for the operator `customOp` of another runtime, so that a model can be saved for that runtime. Evaluating it
/// throws.
CNTK_API FunctionPtr CustomProxyOp(const std::vector<Variable>& operands, const std::wstring& customOp,
                                   const NDShape& outputShape, DataType outputType, const std::wstring& name = L"");

namespace Internal
{
/// Gives a scalar 0 for each sample of x.
CNTK_API FunctionPtr ZeroesWithDynamicAxesLike(const Variable& operand);
} // namespace Internal
} // namespace CNTK
