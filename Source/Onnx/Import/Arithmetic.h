// Operations that compute on tensors, with ONNX's broadcasting. Small results of known elements are known too.
#pragma once

#include "Onnx/Import/Movement.h"

namespace lockstep::importer
{
using Variables = std::vector<Variable>;

/// Computes one element from known ones, or returns nothing if the result is not a Number.
using Fold = std::function<std::optional<Number>(const Numbers&)>;

/// Makes a Fold that works only on numbers that do not depend on the size of the data.
Fold Plain(double (*unary)(double));
Fold Plain(double (*binary)(double, double));

/// Applies an elementwise function.
Tensor Mapped(const Tensors& operands, ElementType type, const std::function<FunctionPtr(const Variables&)>& build,
              const Fold& fold = {});

using UnaryOperator = FunctionPtr (*)(const Variable&, const std::wstring&);
Tensor Mapped(const Tensor& x, UnaryOperator op, const Fold& fold = {});

Sign CertainSign(const Tensor& x);

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);

/// A quotient of integers is rounded toward zero. As in CNTK, a division by zero gives zero.
Tensor operator/(const Tensor& a, const Tensor& b);

Tensor operator+(const Tensor& a, double b);
Tensor operator*(const Tensor& a, double b);

Tensor Less(const Tensor& a, const Tensor& b);
Tensor Equal(const Tensor& a, const Tensor& b);
Tensor Not(const Tensor& x);
Tensor Selected(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor Larger(const Tensor& a, const Tensor& b);
Tensor Smaller(const Tensor& a, const Tensor& b);

/// Unlike CNTK's, it is minus infinity at zero, and NaN below.
Tensor Logarithm(const Tensor& x);

/// Converts as ONNX's Cast does, except that floating-point numbers are rounded only to float16, and only if they are
/// not known.
Tensor Converted(const Tensor& x, ElementType type);

/// Makes negative indices count from the end of an axis of this size. Known indices are checked.
Tensor FromStart(const Tensor& indices, int64_t size);

/// Puts `value` into the padding along an axis, if that has any.
Tensor Masked(const Tensor& x, size_t axis, double value);

/// Applies a reduction of Internal::ReduceElements. The reduced axes stay, with the size 1.
Tensor Reduced(Tensor x, const Axes& axes, std::wstring_view reduction);

/// Computes ONNX's MatMul.
Tensor MatrixProduct(const Tensor& a, const Tensor& b);

/// Multiplies the last axis of `a` with the rows of a matrix.
Tensor ProductWithTransposed(const Tensor& a, const Tensor& matrix);
} // namespace lockstep::importer
