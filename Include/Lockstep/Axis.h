// A static axis (an index into a shape) or a dynamic one (the batch, or the steps of a sequence).
#pragma once

#include "Lockstep/Common.h"

#include <functional>
#include <vector>

namespace CNTK
{
class CNTK_API Axis final
{
public:
    Axis() = default;

    /// A negative index counts from the last axis.
    explicit Axis(int staticAxisIdx);
    explicit Axis(const std::wstring& name, bool isOrderedDynamicAxis = true);

    /// An axis whose name begins with the prefix, and differs from that of every axis so far.
    static Axis NewUniqueDynamicAxis(const std::wstring& axisNamePrefix, bool isOrderedDynamicAxis = true);

    /// The default sequence axis, then the batch axis.
    static const std::vector<Axis>& DefaultInputVariableDynamicAxes();
    static const std::vector<Axis>& UnknownDynamicAxes();
    static const Axis& DefaultDynamicAxis();
    static const Axis& DefaultBatchAxis();
    static const Axis& OperandSequenceAxis();
    static const Axis& AllStaticAxes();
    static const Axis& AllAxes();

    /// One past the last static axis.
    static Axis EndStaticAxis() { return Axis(EndIndex); }

    bool IsStaticAxis() const { return m_index == EndIndex || m_index < AllIndex; }
    bool IsDynamicAxis() const { return m_index == DynamicIndex; }
    bool IsSequenceAxis() const { return IsDynamicAxis() && m_isOrderedDynamicAxis; }
    bool IsBatchAxis() const { return IsDynamicAxis() && !m_isOrderedDynamicAxis; }
    bool IsOrdered() const { return IsStaticAxis() || m_isOrderedDynamicAxis; }
    int StaticAxisIndex(bool checked = true) const;
    const std::wstring& Name() const { return m_name; }
    std::wstring AsString() const { return L"Axis('" + m_name + L"')"; }

private:
    // Model files store these numbers.
    enum : int
    {
        DynamicIndex = INT_MAX,
        AllStaticIndex = INT_MAX - 1,
        UnknownIndex = INT_MAX - 2,
        EndIndex = INT_MAX - 3,
        AllIndex = INT_MAX - 4,
    };

    int m_index = DynamicIndex;
    std::wstring m_name;
    bool m_isOrderedDynamicAxis = false;
};

inline bool operator==(const Axis& first, const Axis& second)
{
    return first.StaticAxisIndex(false) == second.StaticAxisIndex(false) && first.Name() == second.Name();
}

inline bool operator!=(const Axis& first, const Axis& second)
{
    return !(first == second);
}
} // namespace CNTK

template <>
struct std::hash<CNTK::Axis>
{
    size_t operator()(const CNTK::Axis& axis) const { return std::hash<std::wstring>()(axis.Name()); }
};
