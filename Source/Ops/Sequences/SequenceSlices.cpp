// Gather, scatter and slice along a sequence axis, which are composed of Where and the packed indices.
#include "Ops/Rules.h"

using namespace lockstep;

namespace CNTK
{
FunctionPtr Internal::Gather(const Variable& operand, const Variable& condition, const std::wstring& name)
{
    return GatherPacked(operand, PackedIndex(operand, Sequence::Where(condition)), name);
}

FunctionPtr Internal::Gather(const Variable& operand, const Variable& condition,
                             const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                             const std::wstring& name)
{
    return GatherPacked(operand, PackedIndex(operand, Where(condition, newDerivedSequenceAxisScalingAndAdditiveFactor)),
                        name);
}

FunctionPtr Internal::Scatter(const Variable& operand, const Variable& condition, const std::wstring& name)
{
    return ScatterPacked(operand, PackedIndex(condition, Sequence::Where(condition)), condition, name);
}

FunctionPtr Internal::Scatter(const Variable& operand, const Variable& condition,
                              const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                              const std::wstring& name)
{
    return ScatterPacked(operand,
                         PackedIndex(condition, Where(condition, newDerivedSequenceAxisScalingAndAdditiveFactor)),
                         condition, name);
}

FunctionPtr Sequence::Gather(const Variable& operand, const Variable& condition, const std::wstring& name)
{
    return ApplyBlock(L"Sequence::Gather", {operand, condition}, {}, name,
                      [](const Operands& x) { return Internal::Gather(x[0], x[1]); });
}

FunctionPtr Sequence::Gather(const Variable& operand, const Variable& condition,
                             const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                             const std::wstring& name)
{
    return ApplyBlock(L"Sequence::Gather", {operand, condition}, {}, name, [&](const Operands& x) {
        return Internal::Gather(x[0], x[1], newDerivedSequenceAxisScalingAndAdditiveFactor);
    });
}

FunctionPtr Sequence::Scatter(const Variable& operand, const Variable& condition, const std::wstring& name)
{
    return ApplyBlock(L"Sequence::Scatter", {operand, condition}, {}, name,
                      [](const Operands& x) { return Internal::Scatter(x[0], x[1]); });
}

FunctionPtr Sequence::Scatter(const Variable& operand, const Variable& condition,
                              const std::pair<size_t, int>& newDerivedSequenceAxisScalingAndAdditiveFactor,
                              const std::wstring& name)
{
    return ApplyBlock(L"Sequence::Scatter", {operand, condition}, {}, name, [&](const Operands& x) {
        return Internal::Scatter(x[0], x[1], newDerivedSequenceAxisScalingAndAdditiveFactor);
    });
}

FunctionPtr Sequence::Slice(const Variable& operand, int beginIndex, int endIndex, const std::wstring& name)
{
    if (operand.DynamicAxes().empty())
        ThrowInvalidArgument("Sequence::Slice: {} needs a sequence axis", Describe(operand));
    if (beginIndex == 0 && endIndex == 0)
        return operand;
    const int length = static_cast<int>(std::clamp<ptrdiff_t>(ptrdiff_t{endIndex} - beginIndex, -INT_MAX, INT_MAX));
    return ApplyBlock(L"Sequence::Slice", {operand}, {}, name, [&](const Operands& x) {
        const auto flags = [&](int index, bool isOutside) -> Variable {
            const FunctionPtr isWithin = Internal::IsWithin(x[0], index);
            return isOutside ? Minus(Constant::Scalar(1.0F), isWithin) : isWithin;
        };
        const auto fromBegin = [&] { return flags(beginIndex, beginIndex > 0); };
        const auto beforeEnd = [&] { return flags(endIndex, endIndex < 0); };
        const Variable isKept = beginIndex == 0 ? beforeEnd()
                                : endIndex == 0 ? fromBegin()
                                                : Variable(ElementTimes(fromBegin(), beforeEnd()));
        return Internal::Gather(x[0], isKept, std::pair<size_t, int>(length > 0 ? 0 : 1, length));
    });
}

FunctionPtr Sequence::First(const Variable& operand, const std::wstring& name)
{
    return Slice(operand, 0, 1, name);
}

FunctionPtr Sequence::Last(const Variable& operand, const std::wstring& name)
{
    return Slice(operand, -1, 0, name);
}
} // namespace CNTK
