// The dimensions of a tensor. The first axis varies fastest in memory.
#pragma once

#include "Lockstep/Common.h"

#include <functional>
#include <initializer_list>
#include <vector>

namespace CNTK
{
class CNTK_API NDShape final
{
public:
    enum : size_t
    {
        InferredDimension = SIZE_MAX, ///< Worked out from the other operands of an operator.
        FreeDimension = SIZE_MAX - 2, ///< May differ from one minibatch to the next.
    };

    /// A shape of which not even the rank is known.
    static const NDShape& Unknown();

    NDShape() = default;
    explicit NDShape(size_t numAxes, size_t dimension = InferredDimension) : m_dimensions(numAxes, dimension) {}
    NDShape(const std::vector<size_t>& dimensions) : m_dimensions(dimensions) {}
    NDShape(const std::initializer_list<size_t>& dimensions) : m_dimensions(dimensions) {}

    const std::vector<size_t>& Dimensions() const { return m_dimensions; }
    size_t Rank() const { return m_dimensions.size(); }
    size_t& operator[](size_t axisId) { return m_dimensions.at(axisId); }
    size_t operator[](size_t axisId) const { return m_dimensions.at(axisId); }

    bool IsUnknown() const { return m_dimensions == Unknown().m_dimensions; }
    bool IsScalar() const { return Rank() == 0 || (Rank() == 1 && m_dimensions[0] == 1); }
    bool HasInferredDimension() const;
    bool HasFreeDimension() const;
    bool HasUnboundDimension() const { return HasFreeDimension() || HasInferredDimension(); }

    /// The number of elements. Throws while a dimension is unbound.
    size_t TotalSize() const;

    /// The axes from `beginAxisId` up to, but without, `endAxisId`.
    NDShape SubShape(size_t beginAxisId = 0, size_t endAxisId = SIZE_MAX) const;
    NDShape AppendShape(const NDShape& shape) const;

    /// Such as "[4 x 3 x 2]".
    std::wstring AsString() const;

private:
    std::vector<size_t> m_dimensions;
};

inline bool operator==(const NDShape& first, const NDShape& second)
{
    return first.Dimensions() == second.Dimensions();
}

inline bool operator!=(const NDShape& first, const NDShape& second)
{
    return !(first == second);
}
} // namespace CNTK

template <>
struct std::hash<CNTK::NDShape>
{
    size_t operator()(const CNTK::NDShape& shape) const { return std::hash<std::wstring>()(shape.AsString()); }
};
