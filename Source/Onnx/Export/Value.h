// A variable as an ONNX tensor, and the operations on its static axes. Unlike the IR, these allow free dimensions.
// Axes are numbered in row-major order, and do not count the leading dynamic axes.
#pragma once

#include "Kernels/ElementOps.h"
#include "Onnx/Export/Builder.h"

#include <optional>

namespace lockstep::onnx_export
{
constexpr int64_t Free = -1;
constexpr int64_t End = INT64_MAX; ///< As the end of a slice, the end of the axis.

/// A batch axis, or the padded sequences of a batch.
struct Layout
{
    Tensor size; ///< A vector of one element: the size of the batch, or the number of steps with padding.
    Tensor lengths = Tensor::Absent;
    std::shared_ptr<const Layout> batch{}; ///< Null unless this is a layout of sequences.
};

using LayoutPtr = std::shared_ptr<const Layout>;

inline bool IsSequence(const LayoutPtr& layout)
{
    return layout && layout->batch;
}

inline LayoutPtr BatchOf(const LayoutPtr& layout)
{
    return IsSequence(layout) ? layout->batch : layout;
}

/// The axes that a tensor has before its static ones. They may be fewer than its layout has: what is the same at all
/// steps has no step axis, so a broadcast copies nothing. Within a loop, a sequence is one step with the lead Batch.
enum class Lead : uint8_t
{
    None,
    Batch,
    Steps, ///< The batch axis and the step axis. The padding may hold anything.
    Rows,  ///< Those two as one axis. Images stay in this form, so that no reshape comes between their layers.
};

struct Value
{
    Builder* builder = nullptr;
    Tensor tensor = Tensor::Absent;
    Element element = Element::Float;
    Ints dims{};
    LayoutPtr layout{};
    Lead lead = Lead::None;
    std::optional<double> number{}; ///< Set for a constant with one element.

    int64_t Rank() const { return std::ssize(dims); }
    int64_t LeadRank() const { return lead == Lead::Steps ? 2 : lead == Lead::None ? 0 : 1; }
    bool HasSteps() const { return lead == Lead::Steps || lead == Lead::Rows; }
    int64_t Dim(int64_t axis) const { return dims.at(static_cast<size_t>(axis)); }
    Ints Dims(int64_t from, int64_t to) const { return {dims.begin() + from, dims.begin() + to}; }

    /// Another tensor with the same element type and dynamic axes.
    Value With(Tensor other, Ints otherDims) const
    {
        return {builder, other, element, std::move(otherDims), layout, lead};
    }

    /// Applies an ONNX operator whose first input is this value.
    Value Apply(std::string op, Tensors more, Attributes attributes, Ints resultDims) const;
};

using Values = std::vector<Value>;

/// Converts between CNTK's shapes and ONNX's dimensions, which are in reverse order.
Ints DimsFrom(const NDShape& shape);
NDShape ShapeFrom(const Ints& dims);
Ints Chained(Ints first, const Ints& second);

/// The numbers from `begin` up to `end`.
Ints AxesBetween(int64_t begin, int64_t end);
bool IsFixed(const Ints& dims);

// Value.cpp

/// A scalar with the element type of `like`.
Value Number(const Value& like, double number);

/// A tensor of the type, shape and lead of `like`, in which every element is `number`.
Value Filled(const Value& like, double number);

/// The integers from 0 up to `size`, which is a vector of one element.
Value Indices(Builder& builder, Tensor size, int64_t dim = Free);

/// A vector of the sizes of some static axes.
Tensor SizesOf(const Value& x, int64_t from, int64_t to);
Value Cast(const Value& x, Element element);

/// At most one of the dimensions may be free, unless they are the present ones.
Value Reshaped(const Value& x, const Ints& dims);

/// Reshapes the axes from `from` up to `to` to `dims`. If several of those are free, `sizes` must have them all.
Value Replaced(const Value& x, int64_t from, int64_t to, const Ints& dims, Tensor sizes = Tensor::Absent);

/// Makes one axis of the axes from `from` up to `to`.
Value Merged(const Value& x, int64_t from, int64_t to);
Value Unsqueezed(const Value& x, int64_t axis, int64_t count = 1);
Value Squeezed(const Value& x, const Ints& axes);
Value WithRank(const Value& x, int64_t rank);

/// Repeats the axes of size 1 to reach the known sizes in `dims`.
Value Broadcast(const Value& x, const Ints& dims);
Value Transposed(const Value& x, const Ints& order);

/// Takes ONNX's arguments. The result has the size `dim` along the axis.
Value Sliced(const Value& x, int64_t axis, int64_t begin, int64_t end, int64_t step, int64_t dim);

/// The parts must have the same lead, and the same sizes along the other axes.
Value Concatenated(const Values& parts, int64_t axis);

// Broadcasting.cpp

/// Moves `x` to `layout`, which must have the same lengths. A sequence of one step is repeated at all steps.
Value Along(Value x, const LayoutPtr& layout);

/// Gives `x` more leading axes, or converts between Steps and Rows.
Value Spread(const Value& x, Lead lead);

/// Gives `x` all the axes of its layout. This must not be used within a loop.
Value Full(const Value& x);

/// The layout of a result that is computed from all of the values.
LayoutPtr CommonLayoutOf(const Values& values);

/// Moves the values to one layout, and returns the lead of a result. Each value's lead then broadcasts to that.
Lead Unify(Values& values);

/// Like Unify, but also gives all values that lead.
Values SpreadAlike(Values values);

/// Applies an elementwise operator of ONNX. The result has the element type of the last operand.
Value Map(std::string op, Values operands, Attributes attributes = {});

/// Multiplies the matrices in the last two axes, and broadcasts all other axes.
Value MatrixProduct(const Value& a, const Value& b);

/// Applies an operator that ONNX Runtime has only for floats, and converts doubles before and after.
Value InFloat(std::string op, Values operands, Attributes attributes, Ints resultDims);

// Elementwise.cpp

/// Applies one of the IR's elementwise ops.
Value Formula(ElementOp op, const Values& operands);
Value Choose(const Value& condition, const Value& then, const Value& otherwise);
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator==(const Value& a, const Value& b);
Value operator<(const Value& a, const Value& b);
Value operator>(const Value& a, const Value& b);
Value operator>=(const Value& a, const Value& b);
Value Both(const Value& a, const Value& b);
} // namespace lockstep::onnx_export
