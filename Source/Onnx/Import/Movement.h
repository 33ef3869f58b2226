// Operations that move the elements of tensors. Small results of known elements are known too.
#pragma once

#include "Onnx/Import/Tensor.h"

namespace lockstep::importer
{
using Axes = std::vector<size_t>;

/// The axes from `begin` up to but not including `end`.
Axes AxesFrom(size_t begin, size_t end);

Tensor Reshaped(const Tensor& x, const Dims& dims);

/// Axis i of the result is axis `order[i]` of `x`.
Tensor Transposed(const Tensor& x, const Axes& order);
Tensor Moved(const Tensor& x, size_t from, size_t to);

/// Takes `count` elements along an axis of a fixed size, or one element along any axis but the batch.
Tensor Sliced(const Tensor& x, size_t axis, int64_t first, int64_t count, int64_t step = 1);

/// Takes one element along an axis, and drops the axis. A negative index counts from the end.
Tensor Picked(const Tensor& x, size_t axis, int64_t index);

/// Replaces an axis of `x` by those of `indices`, which must not be negative.
Tensor Gathered(const Tensor& x, size_t axis, const Tensor& indices);

Tensor Concatenated(Tensors parts, size_t axis);

/// Broadcasts `x` and `dims` against each other.
Tensor Expanded(const Tensor& x, const Dims& dims);

/// Returns the numbers 0, 1, 2 and so on along a dimension. Unless `limit` is 0, more steps than that are an error.
Tensor Iota(Builder& builder, const Dim& dim, size_t limit = 0);

/// Views a vector as axis `axis` of `rank` axes, for broadcasting.
Tensor Along(const Tensor& vector, size_t axis, size_t rank);

/// Convert between steps along the sequence axis and padded steps.
Tensor Unpacked(const Tensor& x, size_t axis);
Tensor Packed(const Tensor& x, size_t axis);

/// Puts the steps of `x` where those of `frame` are, which is a result of BroadcastDims.
Tensor Aligned(Tensor x, const Dims& frame);

/// For each element of a broadcast to `frame`, the index of the element of `dims` that it comes from.
std::vector<size_t> BroadcastSources(const Dims& dims, const Dims& frame);
} // namespace lockstep::importer
