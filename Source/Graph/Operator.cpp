#include "Graph/Operator.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>

namespace lockstep
{
namespace
{
constinit std::array<std::optional<Operator>, OpNames.size()> definitions;
constinit std::array<std::optional<Shortcut>, 4> shortcuts;
} // namespace

Definition::Definition(const Operator& op) noexcept
{
    definitions[static_cast<size_t>(op.code)] = op;
}

Definition::Definition(const Shortcut& shortcut) noexcept
{
    *std::ranges::find_if(shortcuts, std::logical_not()) = shortcut;
}

const Shortcut* FindShortcut(const CNTK::Function& block)
{
    for (const std::optional<Shortcut>& shortcut : shortcuts)
        if (shortcut && block.OpName() == shortcut->opName && block.BlockArgumentsMapping().size() == 1 &&
            block.BlockArgumentsMapping().front().second.DynamicAxes().size() == 2 && shortcut->applies(block))
            return &*shortcut;
    return nullptr;
}

const Operator* FindOperator(OpCode code)
{
    const std::optional<Operator>& definition = definitions.at(static_cast<size_t>(code));
    return definition ? &*definition : nullptr;
}

void RequireOperator(OpCode code)
{
    if (code == OpCode::LatticeSequenceWithSoftmax)
        ThrowLogicError("lattice training is not supported, and out of scope");
    if (!FindOperator(code))
        ThrowNotSupportedYet("the operator " + ToUtf8(OpNames.at(static_cast<size_t>(code))));
}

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
