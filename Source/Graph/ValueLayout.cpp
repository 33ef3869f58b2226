#include "Graph/ValueLayout.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>
#include <span>

namespace lockstep
{
void ReadLayout(const Variable& variable, const CNTK::Value& value, SequenceLayout& layout)
{
    const auto refuse = [&](std::string_view reason) {
        ThrowInvalidArgument("{} does not fit {}: {}", Describe(value), Describe(variable), reason);
    };
    const std::span<const size_t> sample = variable.Shape().Dimensions();
    const std::span<const size_t> dimensions = value.Shape().Dimensions();
    const bool isFromReader = Access::Origin(value) != nullptr;
    if (isFromReader)
    {
        if (dimensions[0] != variable.Shape().TotalSize())
            refuse(
                fmt::format("its stream has {} values a sample, not {}", dimensions[0], variable.Shape().TotalSize()));
    }
    else
    {
        if (value.GetDataType() != variable.GetDataType())
            refuse(fmt::format("its elements must be {}", DataTypeName(variable.GetDataType())));
        if (variable.IsSparse() && !value.IsSparse())
            refuse("the variable is sparse, and the value is dense");
        if (dimensions.size() < sample.size() || !std::ranges::equal(dimensions.first(sample.size()), sample))
            refuse("its shape must begin with the variable's");
        if (value.IsSparse() && sample.empty() && dimensions[0] != 1)
            refuse("the first axis of a sparse value must belong to the sample");
    }

    const std::span<const size_t> dynamic = dimensions.subspan(isFromReader ? 1 : sample.size());
    if (dynamic.size() > 2)
        refuse("only an axis of steps and one of sequences may follow the variable's shape");
    const size_t axisCount = variable.DynamicAxes().size();
    size_t steps = dynamic.empty() ? 1 : dynamic[0];
    size_t sequences = dynamic.size() == 2 ? dynamic[1] : 1;
    if (dynamic.size() == 1 && axisCount == 1)
        std::swap(steps, sequences);
    if (steps != 1 && axisCount < 2)
        refuse("the variable has no sequence axis");
    if (sequences != 1 && axisCount < 1)
        refuse("the variable has no batch axis");
    if (value.MaskedCount() != 0 && axisCount < 2)
        refuse("only a sequence can be masked");
    layout.Assign(steps, sequences, value.Mask().get());
}

NDShape PaddedShape(const Variable& variable, const SequenceLayout& layout)
{
    return variable.Shape().AppendShape(
        NDShape{layout.Steps(), layout.Sequences()}.SubShape(2 - variable.DynamicAxes().size()));
}
} // namespace lockstep
