// Adding primitives to a graph, and their gradients. A primitive's shape rule and gradient share a source file.
// The builders fold what is trivial, such as a reshape to the same dimensions.
#pragma once

#include "IR/Graph.h"

#include <optional>

namespace lockstep::ir
{
/// The gradient of one operand of `result`, given `gradient`, that of `result`. Nothing stands for zero.
std::optional<Expr> OperandGradient(Expr result, size_t operand, Expr gradient);

// Elementwise.cpp

/// A scalar with the element type of `like`.
Expr Number(Expr like, double value);
Expr Map(ElementOp op, const std::vector<Expr>& operands);
Expr Broadcast(Expr x, const Type& type);
Expr Detached(Expr x);
Expr Converted(Expr x, DataType element);
std::optional<Expr> Gradient(const Elementwise& primitive, Expr result, size_t operand, Expr gradient);
Expr Gradient(const Convert& primitive, Expr result, size_t operand, Expr gradient);

Expr operator-(Expr x);
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);

// Reduce.cpp

Expr Reduced(ReduceOp op, Expr x, const Type& type);
Expr SumTo(Expr x, const Type& type);
Expr Gradient(const Reduce& primitive, Expr result, size_t operand, Expr gradient);

// Rearrange.cpp

Expr Reshaped(Expr x, const Dims& dims);

/// The same memory with another layout. The caller must see to it that the row counts make the sizes equal.
Expr Regrouped(Expr x, const Type& type);
Expr Transposed(Expr x, const std::vector<size_t>& order);
std::vector<size_t> InverseOrder(const std::vector<size_t>& order);
Expr Gradient(const Reshape& primitive, Expr result, size_t operand, Expr gradient);
Expr Gradient(const Transpose& primitive, Expr result, size_t operand, Expr gradient);

// External.cpp

/// The outputs of a call. Only those operands get a gradient that are not detached.
std::vector<Expr> Called(size_t call, Graph& graph, const std::vector<Expr>& operands,
                         const std::vector<Type>& outputs);
Expr Gradient(const External& primitive, Expr result, size_t operand, Expr gradient);

// MatMul.cpp

Expr MatrixProduct(Expr a, Expr b, const MatMul& transposes = {}, bool sumRows = false);
Expr Gradient(const MatMul& primitive, Expr result, size_t operand, Expr gradient);

// Windows.cpp

Expr Convolved(const Convolution& convolution, Expr first, Expr second);
Expr Pooled(const Pool& pool, Expr image);
Expr Gradient(const Convolution& primitive, Expr result, size_t operand, Expr gradient);
Expr Gradient(const Pool& primitive, Expr result, size_t operand, Expr gradient);
} // namespace lockstep::ir
