// A static axis (an index into a shape) or a dynamic one (the batch, or the steps of a sequence).
#pragma once

#include "Lockstep/Common.h"

#include <functional>
#include <vector>

namespace CNTK
{
/// Names an axis of a variable, or a group of axes such as AllStaticAxes().
class CNTK_API Axis final
{
public:
    /// Creates an unnamed dynamic axis, which is only meant to be assigned to.
    Axis() = default;

    /// Creates the static axis with this index, from 0. A negative index counts from the end, so -1 is the last axis.
    explicit Axis(int staticAxisIdx);

    /// Creates a dynamic axis: a sequence axis if it is ordered, and otherwise a batch axis. Equal names mean the same
    /// axis.
    explicit Axis(const std::wstring& name, bool isOrderedDynamicAxis = true);

    /// Creates a dynamic axis whose name begins with the prefix and differs from the name of every axis so far.
    static Axis NewUniqueDynamicAxis(const std::wstring& axisNamePrefix, bool isOrderedDynamicAxis = true);

    /// Returns the default sequence axis followed by the batch axis.
    static const std::vector<Axis>& DefaultInputVariableDynamicAxes();

    /// Returns the list that marks a variable's dynamic axes as not yet inferred.
    static const std::vector<Axis>& UnknownDynamicAxes();

    /// Returns the sequence axis that an input has by default.
    static const Axis& DefaultDynamicAxis();

    /// Returns the axis along which a minibatch holds its sequences, or its samples if there is no sequence axis.
    static const Axis& DefaultBatchAxis();

    /// Returns an axis that a reduction takes to mean whichever sequence axis its operand has.
    static const Axis& OperandSequenceAxis();

    /// Returns an axis that stands for all static axes together, and so for a whole sample.
    static const Axis& AllStaticAxes();

    /// Returns an axis that stands for all static and dynamic axes together, and so for a whole minibatch.
    static const Axis& AllAxes();

    /// Returns the position after the last static axis, for use as the end of a range.
    static Axis EndStaticAxis() { return Axis(EndIndex); }

    /// Returns whether this is an index into a shape, or EndStaticAxis().
    bool IsStaticAxis() const { return m_index == EndIndex || m_index < AllIndex; }

    /// Returns whether this is a sequence axis or a batch axis.
    bool IsDynamicAxis() const { return m_index == DynamicIndex; }

    /// Returns whether this axis is dynamic and ordered.
    bool IsSequenceAxis() const { return IsDynamicAxis() && m_isOrderedDynamicAxis; }

    /// Returns whether this axis is dynamic and unordered.
    bool IsBatchAxis() const { return IsDynamicAxis() && !m_isOrderedDynamicAxis; }

    /// Returns whether this is a static axis or a sequence axis.
    bool IsOrdered() const { return IsStaticAxis() || m_isOrderedDynamicAxis; }

    /// Returns the index, which may be negative. If `checked` is set, throws std::invalid_argument unless the axis is
    /// static.
    int StaticAxisIndex(bool checked = true) const;

    /// Returns a dynamic axis's name, or the name generated for any other axis.
    const std::wstring& Name() const { return m_name; }

    /// Returns text such as "Axis('defaultBatchAxis')".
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

/// Compares the index and the name, so Axis(-1) never equals an axis that is counted from the front.
inline bool operator==(const Axis& first, const Axis& second)
{
    return first.StaticAxisIndex(false) == second.StaticAxisIndex(false) && first.Name() == second.Name();
}

/// This is the negation of operator==.
inline bool operator!=(const Axis& first, const Axis& second)
{
    return !(first == second);
}
} // namespace CNTK

/// Lets an axis be the key of an unordered container.
template <>
struct std::hash<CNTK::Axis>
{
    size_t operator()(const CNTK::Axis& axis) const { return std::hash<std::wstring>()(axis.Name()); }
};
