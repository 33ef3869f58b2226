// Slicing, concatenating and padding.
#include "Base/Arithmetic.h"
#include "Ops/Rules.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
struct SliceRange
{
    size_t axis;
    size_t first;
    size_t count;
    ptrdiff_t step;
};

SliceRange RangeOf(const OpUse& use, size_t axis, ptrdiff_t begin, ptrdiff_t end, ptrdiff_t stride)
{
    const size_t size = use.Shape(0)[axis];
    if (stride == 0)
        use.Refuse("a stride cannot be 0");
    if (IsOpen(size) && (begin < 0 || end <= 0))
        return {axis, 0, size, stride};

    // An index before the start wraps around to a huge number, so the check below refuses it too.
    const size_t from = static_cast<size_t>(begin) + (begin < 0 ? size : 0);
    const size_t to = static_cast<size_t>(end) + (end <= 0 ? size : 0);
    if (from >= to || to > size)
        use.Refuse(fmt::format("the range from {} up to {} is empty or does not lie within axis {}", begin, end, axis));
    return {axis, stride > 0 ? from : to - 1, CeilDivide(to - from, static_cast<size_t>(std::abs(stride))), stride};
}

std::vector<SliceRange> RangesOf(const OpUse& use)
{
    const size_t rank = use.Shape(0).Rank();
    if (!use.attributes.Contains(L"axisVec"))
        return {RangeOf(use, ExistingAxis(use, use.Attribute<Axis>(L"axis"), rank), use.Attribute<int>(L"beginIndex"),
                        use.Attribute<int>(L"endIndex"), use.Attribute(L"sliceStrides", 1))};

    const auto axes = ListAttribute<Axis>(use, L"axisVec");
    const auto begins = ListAttribute<int>(use, L"beginIndexVec");
    const auto ends = ListAttribute<int>(use, L"endIndexVec");
    const auto strides = use.attributes.Contains(L"sliceStridesVec") ? ListAttribute<int>(use, L"sliceStridesVec")
                                                                     : std::vector(axes.size(), 1);
    if (begins.size() != axes.size() || ends.size() != axes.size() || strides.size() != axes.size())
        use.Refuse("each axis needs one begin index, one end index and one stride");
    std::vector<bool> isSliced(rank);
    std::vector<SliceRange> ranges;
    ranges.reserve(axes.size());
    for (size_t i = 0; i < axes.size(); ++i)
    {
        const size_t axis = ExistingAxis(use, axes[i], rank);
        if (isSliced[axis])
            use.Refuse(fmt::format("axis {} is named twice", axis));
        isSliced[axis] = true;
        ranges.push_back(RangeOf(use, axis, begins[i], ends[i], strides[i]));
    }
    return ranges;
}

NDShape SliceShape(const OpUse& use)
{
    NDShape shape = use.Shape(0);
    for (const SliceRange& range : RangesOf(use))
        shape[range.axis] = range.count;
    return shape;
}

ir::Expr LowerSlice(const Lowered& use)
{
    ir::Expr x = use.inputs[0];
    for (const auto& [axis, first, count, step] : RangesOf(use))
        x = Sliced(x, x.GetDims().size() - 1 - axis, first, count, step);
    return x;
}

size_t HighestRank(const OpUse& use)
{
    return std::ranges::max_element(use.shapes, {}, &NDShape::Rank)->Rank();
}

size_t SpliceAxis(const OpUse& use)
{
    return AnyAxis(use, use.Attribute<Axis>(L"axis"), HighestRank(use));
}

NDShape SpliceShape(const OpUse& use)
{
    const size_t along = SpliceAxis(use);
    NDShape result(std::max(HighestRank(use), along + 1), 1);
    result[along] = 0;
    for (const NDShape& given : use.shapes)
    {
        const NDShape shape = WithRank(given, result.Rank());
        for (size_t axis = 0; axis < result.Rank(); ++axis)
        {
            if (axis != along)
                result[axis] = BroadcastSize(use, axis, result[axis], shape[axis]);
            else if (IsOpen(result[axis]) || IsOpen(shape[axis]))
                result[axis] = std::max(result[axis], shape[axis]);
            else
                result[axis] = UsableSize(use, result[axis] + UsableSize(use, shape[axis], "a size"), "the sum");
        }
    }
    return result;
}

ir::Expr LowerSplice(const Lowered& use)
{
    const size_t rank = use.result.dims.size();
    const size_t axis = rank - 1 - SpliceAxis(use);
    std::vector<ir::Expr> parts = use.inputs;
    for (ir::Expr& part : parts)
    {
        ir::Type type = use.result;
        type.dims[axis] = ir::PaddedToRank(part.GetDims(), rank)[axis];
        part = Broadcast(Reshaped(part, ir::PaddedToRank(part.GetDims(), rank)), type);
    }
    return Concatenated(parts, axis);
}

PaddingMode ModeOf(const OpUse& use)
{
    const size_t mode = use.Attribute<size_t>(L"paddingMode");
    if (mode > static_cast<size_t>(PaddingMode::SYMMETRICPAD))
        use.Refuse(fmt::format("there is no padding mode {}", mode));
    return static_cast<PaddingMode>(mode);
}

NDShape PadShape(const OpUse& use)
{
    NDShape shape = use.Shape(0);
    const PaddingMode mode = ModeOf(use);
    const auto head = ListAttribute<size_t>(use, L"paddingHead");
    const auto foot = ListAttribute<size_t>(use, L"paddingFoot");
    use.Attribute<double>(L"paddingConstantValue");
    if (head.size() != shape.Rank() || foot.size() != shape.Rank())
        use.Refuse("the head and the foot each need a count for every axis");
    for (size_t axis = 0; axis < shape.Rank(); ++axis)
    {
        const size_t widest = std::max(head[axis], foot[axis]);
        if (widest == 0 || IsOpen(shape[axis]))
            continue;
        const size_t mirrored = UsableSize(use, shape[axis], "a size") - (mode == PaddingMode::REFLECTPAD ? 1 : 0);
        if (UsableSize(use, widest, "the padding") > mirrored && mode != PaddingMode::CONSTANTPAD)
            use.Refuse(
                fmt::format("axis {} is padded by {}, but has only {} elements to mirror", axis, widest, mirrored));
        shape[axis] += head[axis] + foot[axis];
    }
    return shape;
}

ir::Expr PadAxis(const Lowered& use, ir::Expr x, size_t axis, size_t before, size_t after)
{
    const PaddingMode mode = ModeOf(use);
    const double value = use.Attribute<double>(L"paddingConstantValue");
    if (mode == PaddingMode::CONSTANTPAD && value == 0)
        return Padded(x, axis, before, after);

    const auto margin = [&](size_t first, size_t count) {
        ir::Type type = x.GetType();
        type.dims[axis] = count;
        return mode == PaddingMode::CONSTANTPAD ? Broadcast(Literal(use, value), type)
                                                : Sliced(x, axis, first, count, -1);
    };
    const size_t skipped = mode == PaddingMode::REFLECTPAD ? 1 : 0;
    std::vector parts{x};
    if (before != 0)
        parts.insert(parts.begin(), margin(before - 1 + skipped, before));
    if (after != 0)
        parts.push_back(margin(x.GetDims()[axis] - 1 - skipped, after));
    return Concatenated(parts, axis);
}

ir::Expr LowerPad(const Lowered& use)
{
    const auto head = ListAttribute<size_t>(use, L"paddingHead");
    const auto foot = ListAttribute<size_t>(use, L"paddingFoot");
    ir::Expr x = use.inputs[0];
    for (size_t axis = 0; axis < head.size(); ++axis)
        x = PadAxis(use, x, head.size() - 1 - axis, head[axis], foot[axis]);
    return x;
}

void NormalizeAxes(const OpUse& use, Dictionary& attributes)
{
    CountAxesFromFirst(use, attributes, {L"axis", L"axisVec"}, HighestRank(use));
}

const Definition slice({.name = L"Slice", .outputShape = SliceShape, .lower = LowerSlice, .normalize = NormalizeAxes});
const Definition splice({.name = L"Splice",
                         .operands = {1, SIZE_MAX},
                         .outputShape = SpliceShape,
                         .lower = LowerSplice,
                         .normalize = NormalizeAxes});
const Definition pad({.name = L"Pad", .outputShape = PadShape, .lower = LowerPad});
} // namespace

FunctionPtr Internal::Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                            const std::vector<int>& endIndex, const std::vector<int>& strides, const std::wstring& name)
{
    if (axis.size() == 1 && beginIndex.size() == 1 && endIndex.size() == 1 && strides.size() == 1)
        return Apply(L"Slice", {operand},
                     AttributesOf(L"axis", axis[0], L"beginIndex", beginIndex[0], L"endIndex", endIndex[0],
                                  L"sliceStrides", strides[0]),
                     name);
    return Apply(L"Slice", {operand},
                 AttributesOf(L"axisVec", ListValue(axis), L"beginIndexVec", ListValue(beginIndex), L"endIndexVec",
                              ListValue(endIndex), L"sliceStridesVec", ListValue(strides)),
                 name);
}

FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                  const std::vector<int>& endIndex, const std::vector<int>& strides, const std::wstring& name)
{
    return Internal::Slice(operand, axis, beginIndex, endIndex, strides, name);
}

FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                  const std::vector<int>& endIndex, const std::wstring& name)
{
    return Internal::Slice(operand, axis, beginIndex, endIndex, std::vector(axis.size(), 1), name);
}

FunctionPtr Splice(const std::vector<Variable>& operands, const Axis& axis, const std::wstring& name)
{
    return Apply(L"Splice", operands, AttributesOf(L"axis", axis), name);
}

FunctionPtr Pad(const Variable& operand, PaddingMode mode, const std::vector<size_t>& head,
                const std::vector<size_t>& foot, double constantValue, const std::wstring& name)
{
    return Apply(L"Pad", {operand},
                 AttributesOf(L"paddingHead", ListValue(head), L"paddingFoot", ListValue(foot), L"paddingMode",
                              static_cast<size_t>(mode), L"paddingConstantValue", constantValue),
                 name);
}
} // namespace CNTK
