#include "Graph/Operator.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <utility>

namespace lockstep
{
size_t OpUse::AxisIndex(const Axis& axis, size_t rank) const
{
    if (axis == Axis::EndStaticAxis())
        return rank;
    if (!axis.IsStaticAxis())
        Refuse(fmt::format("{} is not a static axis", Describe(axis)));
    const ptrdiff_t given = axis.StaticAxisIndex();
    const ptrdiff_t index = given < 0 ? given + static_cast<ptrdiff_t>(rank) : given;
    if (index < 0 || std::cmp_greater(index, rank))
        Refuse(fmt::format("there is no axis {}", given));
    return static_cast<size_t>(index);
}

void OpUse::Refuse(std::string_view reason) const
{
    std::string list;
    for (const Variable& operand : operands)
        list += (list.empty() ? "" : " and ") + Describe(operand);
    ThrowInvalidArgument("{}{} of {}: {}", ToUtf8(opName), name.empty() ? "" : " '" + ToUtf8(name) + "'", list, reason);
}
} // namespace lockstep
