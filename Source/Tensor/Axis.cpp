#include "Lockstep/Axis.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <mutex>
#include <unordered_set>

namespace CNTK
{
namespace
{
// Records the name of a dynamic axis, and returns whether it is new.
bool NoteName(const std::wstring& name)
{
    static std::mutex mutex;
    static std::unordered_set<std::wstring> names;
    const std::scoped_lock lock(mutex);
    return names.insert(name).second;
}
} // namespace

Axis::Axis(const std::wstring& name, bool isOrderedDynamicAxis)
    : m_name(name), m_isOrderedDynamicAxis(isOrderedDynamicAxis)
{
    NoteName(name);
}

Axis Axis::NewUniqueDynamicAxis(const std::wstring& axisNamePrefix, bool isOrderedDynamicAxis)
{
    std::wstring name = axisNamePrefix;
    for (size_t suffix = 1; !NoteName(name); ++suffix)
        name = axisNamePrefix + L"_" + std::to_wstring(suffix);
    return Axis(name, isOrderedDynamicAxis);
}

Axis::Axis(int staticAxisIdx) : m_index(staticAxisIdx)
{
    switch (staticAxisIdx)
    {
    case AllStaticIndex: m_name = L"AllStaticAxes"; break;
    case UnknownIndex: m_name = L"UnknownAxes"; break;
    case AllIndex: m_name = L"AllAxes"; break;
    default: m_name = L"staticAxisIdx=" + std::to_wstring(staticAxisIdx);
    }
}

int Axis::StaticAxisIndex(bool checked) const
{
    if (checked && !IsStaticAxis())
        lockstep::ThrowInvalidArgument("{} is not a static axis", lockstep::Describe(*this));
    return m_index;
}

const std::vector<Axis>& Axis::DefaultInputVariableDynamicAxes()
{
    static const std::vector<Axis> axes{DefaultDynamicAxis(), DefaultBatchAxis()};
    return axes;
}

const std::vector<Axis>& Axis::UnknownDynamicAxes()
{
    static const std::vector<Axis> axes{Axis(UnknownIndex)};
    return axes;
}

const Axis& Axis::DefaultDynamicAxis()
{
    static const Axis axis(L"defaultDynamicAxis");
    return axis;
}

const Axis& Axis::DefaultBatchAxis()
{
    static const Axis axis(L"defaultBatchAxis", false);
    return axis;
}

const Axis& Axis::OperandSequenceAxis()
{
    static const Axis axis(L"__operandSequenceAxis");
    return axis;
}

const Axis& Axis::AllStaticAxes()
{
    static const Axis axis(AllStaticIndex);
    return axis;
}

const Axis& Axis::AllAxes()
{
    static const Axis axis(AllIndex);
    return axis;
}
} // namespace CNTK
