// The dimensions of a tensor. The first axis varies fastest in memory.
#pragma once

#include "Lockstep/Common.h"

#include <functional>
#include <initializer_list>
#include <vector>

namespace CNTK
{
/// A list of dimensions in column-major order. For example, an image is {width, height, channels}.
class CNTK_API NDShape final
{
public:
    /// Values that stand for a dimension whose size is not known yet.
    enum : size_t
    {
        InferredDimension = SIZE_MAX, ///< It is worked out once, from other operands or from the first minibatch.
        FreeDimension = SIZE_MAX - 2, ///< May differ from one minibatch to the next.
    };

    /// Returns a shape whose number of axes is not known either.
    static const NDShape& Unknown();

    /// Creates the shape of a scalar, which has no axes.
    NDShape() = default;

    /// Creates `numAxes` axes of the same size. Note that NDShape(3) has three inferred axes, unlike NDShape{3}.
    explicit NDShape(size_t numAxes, size_t dimension = InferredDimension) : m_dimensions(numAxes, dimension) {}

    /// Creates a shape with the given dimensions.
    NDShape(const std::vector<size_t>& dimensions) : m_dimensions(dimensions) {}
    NDShape(const std::initializer_list<size_t>& dimensions) : m_dimensions(dimensions) {}

    /// Returns the size of each axis.
    const std::vector<size_t>& Dimensions() const { return m_dimensions; }

    /// Returns the number of axes.
    size_t Rank() const { return m_dimensions.size(); }

    /// Returns the size of an axis. Throws std::out_of_range if there is no such axis.
    size_t& operator[](size_t axisId) { return m_dimensions.at(axisId); }
    size_t operator[](size_t axisId) const { return m_dimensions.at(axisId); }

    /// Returns whether this shape equals Unknown().
    bool IsUnknown() const { return m_dimensions == Unknown().m_dimensions; }

    /// Returns whether the shape is {} or {1}.
    bool IsScalar() const { return Rank() == 0 || (Rank() == 1 && m_dimensions[0] == 1); }

    /// Returns whether any dimension is InferredDimension.
    bool HasInferredDimension() const;

    /// Returns whether any dimension is FreeDimension.
    bool HasFreeDimension() const;

    /// Returns whether any dimension is free or inferred.
    bool HasUnboundDimension() const { return HasFreeDimension() || HasInferredDimension(); }

    /// Returns the number of elements. Throws std::runtime_error if the shape is unknown or has an unbound dimension.
    size_t TotalSize() const;

    /// Returns the axes from `beginAxisId` up to but not including `endAxisId`, which by default is the end. Throws
    /// std::invalid_argument if the range is not within the shape.
    NDShape SubShape(size_t beginAxisId = 0, size_t endAxisId = SIZE_MAX) const;

    /// Returns a new shape with these axes followed by those of `shape`.
    NDShape AppendShape(const NDShape& shape) const;

    /// Returns text such as "[4 x 3 x 2]", with ? for an inferred dimension and * for a free one.
    std::wstring AsString() const;

private:
    std::vector<size_t> m_dimensions;
};

/// Compares the dimensions exactly, so {3} differs from {3, 1}.
inline bool operator==(const NDShape& first, const NDShape& second)
{
    return first.Dimensions() == second.Dimensions();
}

/// This is the negation of operator==.
inline bool operator!=(const NDShape& first, const NDShape& second)
{
    return !(first == second);
}
} // namespace CNTK

/// Lets a shape be the key of an unordered container.
template <>
struct std::hash<CNTK::NDShape>
{
    size_t operator()(const CNTK::NDShape& shape) const { return std::hash<std::wstring>()(shape.AsString()); }
};
