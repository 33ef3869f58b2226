#include "Distributed/Communicators/Concatenation.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Tensor/Elements.h"

#include <algorithm>

namespace lockstep
{
namespace
{
using CNTK::MaskKind;

constexpr const wchar_t* DataOfPart = L"data";
constexpr const wchar_t* MaskOfPart = L"mask"; // It has one digit, a MaskKind, for each step.

// Returns the shape of a sample, given a shape whose last two axes are the steps and the sequences.
NDShape SampleOfPart(const NDShape& shape)
{
    return shape.SubShape(0, shape.Rank() - std::min<size_t>(2, shape.Rank()));
}

CNTK::ValuePtr JoinSequences(const std::vector<const CNTK::Dictionary*>& parts, const DeviceDescriptor& device)
{
    std::vector<NDArrayViewPtr> sequences;
    std::vector<bool> starts;
    NDShape sample;
    for (const CNTK::Dictionary* part : parts)
    {
        const auto& data = (*part)[DataOfPart].Value<NDArrayView>();
        const auto& mask = (*part)[MaskOfPart].Value<std::wstring>();
        sample = SampleOfPart(data.Shape());
        const size_t steps = data.Shape()[sample.Rank()];
        const NDArrayViewPtr table =
            data.AsShape({sample.TotalSize(), data.Shape().SubShape(sample.Rank()).TotalSize()});
        for (size_t first = 0; first < table->Shape()[1]; first += steps)
        {
            const auto kindAt = [&](size_t step) { return static_cast<MaskKind>(mask[first + step] - L'0'); };
            size_t length = 0;
            while (length < steps && (mask.empty() || kindAt(length) != MaskKind::Invalid))
                ++length;
            sequences.push_back(
                table->SliceView({0, first}, {sample.TotalSize(), length})->AsShape(sample.AppendShape({length})));
            starts.push_back(mask.empty() || kindAt(0) == MaskKind::SequenceBegin);
        }
    }
    return CNTK::Value::Create(sample, sequences, starts, device, false, true);
}
} // namespace

CNTK::Dictionary PartOfMinibatch(const CNTK::ValuePtr& value)
{
    CNTK::Dictionary part;
    if (!value)
        return part;
    NDArrayView dense(value->GetDataType(), value->Shape(), DeviceDescriptor::CPUDevice());
    dense.CopyFrom(*value->Data());
    std::wstring kinds;
    if (const CNTK::NDMaskPtr mask = value->Mask())
        for (const MaskKind kind : std::span(mask->DataBuffer(), mask->Shape().TotalSize()))
            kinds += static_cast<wchar_t>(L'0' + static_cast<int>(kind));

    // With a mask of one axis, the value is a single sequence.
    const bool lacksLastAxis = value->Shape().Rank() == 0 || (value->Mask() && value->Mask()->Shape().Rank() == 1);
    part.Add(DataOfPart, *dense.AsShape(lacksLastAxis ? dense.Shape().AppendShape({1}) : dense.Shape()), MaskOfPart,
             kinds);
    return part;
}

CNTK::ValuePtr JoinMinibatch(const std::vector<CNTK::Dictionary>& parts, const DeviceDescriptor& device)
{
    std::vector<const CNTK::Dictionary*> present;
    for (const CNTK::Dictionary& part : parts)
        if (part.Contains(DataOfPart))
            present.push_back(&part);
    if (present.empty())
        return nullptr;

    const auto& first = (*present.front())[DataOfPart].Value<NDArrayView>();
    const size_t lastAxis = first.Shape().Rank() - 1;
    NDShape joined = first.Shape().SubShape(0, lastAxis).AppendShape({0});
    bool isRagged = false;
    for (const CNTK::Dictionary* part : present)
    {
        const auto& data = (*part)[DataOfPart].Value<NDArrayView>();
        if (data.GetDataType() != first.GetDataType() || data.Shape().Rank() != joined.Rank() ||
            SampleOfPart(data.Shape()) != SampleOfPart(joined))
            ThrowInvalidArgument(
                "Concatenate: one worker has {} {} and another {} {}, but they may differ only in their "
                "numbers of steps and sequences",
                DataTypeName(first.GetDataType()), Describe(first.Shape()), DataTypeName(data.GetDataType()),
                Describe(data.Shape()));
        isRagged = isRagged || !(*part)[MaskOfPart].Value<std::wstring>().empty() ||
                   data.Shape().SubShape(0, lastAxis) != joined.SubShape(0, lastAxis);
        joined[lastAxis] += data.Shape()[lastAxis];
    }
    if (isRagged)
        return JoinSequences(present, device);

    const auto all = std::make_shared<NDArrayView>(first.GetDataType(), joined, device);
    std::byte* next = WritableBytesOf(*all);
    for (const CNTK::Dictionary* part : present)
    {
        const auto& data = (*part)[DataOfPart].Value<NDArrayView>();
        const size_t bytes = ByteSize(data.GetDataType(), data.Shape());
        CopyBytes({std::exchange(next, next + bytes), device}, {BytesOf(data), data.Device()}, bytes);
    }
    return std::make_shared<CNTK::Value>(all);
}
} // namespace lockstep
