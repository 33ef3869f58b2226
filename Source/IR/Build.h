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

/// Each element's coordinate along one of `type`'s axes, in a type without rows that broadcasts to it.
Expr Coordinates(Graph& graph, const Type& type, size_t axis);
Expr Map(ElementOp op, const std::vector<Expr>& operands);
Expr Broadcast(Expr x, const Type& type);
Expr Detached(Expr x);

/// No back end stores Float16, so such a value is only good for converting back.
Expr Converted(Expr x, DataType element);
Expr IsLess(Expr a, Expr b);
Expr IsEqual(Expr a, Expr b);
Expr Selected(Expr condition, Expr then, Expr otherwise);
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

// Splice.cpp

/// The elements at `first`, `first + step` and so on. The step may be negative.
Expr Sliced(Expr x, size_t axis, size_t first, size_t count, ptrdiff_t step = 1);

/// With zeros.
Expr Padded(Expr x, size_t axis, size_t before, size_t after);

/// The parts differ only along `axis`.
Expr Concatenated(const std::vector<Expr>& parts, size_t axis);
Expr Gradient(const Splice& primitive, Expr result, size_t operand, Expr gradient);

// Indexing.cpp. Indices may have either element type, and get no gradient.

/// lists x entries x width, lists x picks -> lists x picks x width
Expr Gathered(Expr table, Expr indices);

/// lists x picks x width, lists x picks -> `table`. If that has no rows, those of the operands add up.
Expr Scattered(Expr picked, Expr indices, const Type& table);
Expr PlacesOfLargest(Expr x, size_t count);
std::optional<Expr> Gradient(const Gather& primitive, Expr result, size_t operand, Expr gradient);
std::optional<Expr> Gradient(const ScatterAdd& primitive, Expr result, size_t operand, Expr gradient);

// Sequences.cpp, whose builders are in Sequences.h

std::optional<Expr> Gradient(const GatherRows& primitive, Expr result, size_t operand, Expr gradient);
std::optional<Expr> Gradient(const ScatterRows& primitive, Expr result, size_t operand, Expr gradient);
Expr Gradient(const Feedback& primitive, Expr result, size_t operand, Expr gradient);

// External.cpp

/// The outputs of a call. Only those operands get a gradient that are not detached.
/// With a `stepLayout`, it is made once for each step of that.
std::vector<Expr> Called(size_t call, Graph& graph, const std::vector<Expr>& operands, const std::vector<Type>& outputs,
                         size_t stepLayout);

/// `x` has no rows. `serial` tells this sum from the plan's others.
Expr SummedOverRanks(Expr x, size_t serial);
Expr Gradient(const External& primitive, Expr result, size_t operand, Expr gradient);

// MatMul.cpp

Expr MatrixProduct(Expr a, Expr b, const MatMul& transposes = {}, bool sumRows = false);
Expr Gradient(const MatMul& primitive, Expr result, size_t operand, Expr gradient);

// Windows.cpp

Expr Convolved(const Convolution& convolution, Expr first, Expr second);
Expr Pooled(const Pool& pool, Expr image);
Expr Unpooled(const Window& window, Expr image, Expr values);
Expr RegionPooled(const RegionPool& pool, Expr image, Expr regions);
Expr Gradient(const Convolution& primitive, Expr result, size_t operand, Expr gradient);
Expr Gradient(const Pool& primitive, Expr result, size_t operand, Expr gradient);
std::optional<Expr> Gradient(const Unpool& primitive, Expr result, size_t operand, Expr gradient);
std::optional<Expr> Gradient(const RegionPool& primitive, Expr result, size_t operand, Expr gradient);
} // namespace lockstep::ir
