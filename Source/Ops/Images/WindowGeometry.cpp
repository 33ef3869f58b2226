#include "Ops/Images/WindowGeometry.h"

#include "Base/Arithmetic.h"
#include "Base/Text.h"

#include <algorithm>
#include <climits>

namespace lockstep
{
Dictionary WindowAttributes(const NDShape& strides, const std::vector<bool>& autoPadding, const NDShape& lowerPad,
                            const NDShape& upperPad)
{
    return AttributesOf(L"strides", strides, L"autoPadding", ListValue(autoPadding), L"lowerPad", lowerPad, L"upperPad",
                        upperPad);
}

bool MayBeEqual(const NDShape& first, const NDShape& second)
{
    return std::ranges::equal(first.Dimensions(), second.Dimensions(),
                              [](size_t a, size_t b) { return a == b || IsOpen(a) || IsOpen(b); });
}

size_t CheckedSize(const OpUse& use, size_t size, const char* what, size_t axis)
{
    if (size == 0 || size > INT_MAX)
        use.Refuse(fmt::format("{} cannot have the size {} on axis {}", what, size, axis));
    return size;
}

WindowRule RuleAlong(const OpUse& use, size_t axis, size_t rank, const NDShape& sizes)
{
    const auto setting = [&](const wchar_t* key, size_t least) {
        const NDShape list = use.Attribute(key, NDShape());
        const size_t entry = EntryFor(list.Dimensions(), axis, sizes.Rank(), least);
        if (list.Rank() > rank || entry < least || entry > INT_MAX)
            use.Refuse(fmt::format("{} cannot be {}", ToUtf8(key), Describe(list)));
        return entry;
    };
    return {.axis = axis,
            .size = axis < sizes.Rank() ? CheckedSize(use, sizes[axis], "the window", axis) : 1,
            .stride = setting(L"strides", 1),
            .dilation = setting(L"dilation", 1),
            .lowerPad = setting(L"lowerPad", 0),
            .upperPad = setting(L"upperPad", 0),
            .isAutoPadded = EntryFor(ListAttribute<bool>(use, L"autoPadding"), axis, sizes.Rank(), false),
            .roundsUp = use.Attribute(L"ceilOutDim", false)};
}

ir::WindowAxis Slide(const OpUse& use, const WindowRule& rule, size_t input)
{
    const size_t padded = CheckedSize(use, input, "an image", rule.axis) + rule.Padding();
    if (rule.DilatedSize() > padded)
        use.Refuse(
            fmt::format("on axis {} the window spans {}, but the operand has only {}: pad it, or use a smaller window",
                        rule.axis, rule.DilatedSize(), padded));
    const size_t room = padded - rule.DilatedSize();
    const size_t output = 1 + (rule.roundsUp ? CeilDivide(room, rule.stride) : room / rule.stride);

    // Automatic padding centres the windows' midpoints on the input.
    const ptrdiff_t slack = static_cast<ptrdiff_t>(input) - static_cast<ptrdiff_t>((output - 1) * rule.stride + 1);
    const ptrdiff_t padding = rule.isAutoPadded ? static_cast<ptrdiff_t>((rule.DilatedSize() - 1) / 2) - slack / 2
                                                : static_cast<ptrdiff_t>(rule.lowerPad);
    return {input, output, rule.size, rule.stride, rule.dilation, padding};
}

void CheckWindowRank(const OpUse& use, size_t rank)
{
    if (rank > ir::Window::MaxRank)
        use.Refuse(fmt::format("a window can slide along at most {} axes", ir::Window::MaxRank));
}

ir::Window Slide(const OpUse& use, const NDShape& input, size_t rank, const NDShape& sizes)
{
    ir::Window window;
    window.axes.reserve(rank);
    for (size_t axis = rank; axis-- > 0;)
        window.axes.push_back(Slide(use, RuleAlong(use, axis, input.Rank(), sizes), input[axis]));
    return window;
}

std::vector<size_t> FirstAxisMovedLast(size_t rank)
{
    std::vector<size_t> order(rank);
    for (size_t axis = 0; axis < rank; ++axis)
        order[axis] = (axis + 1) % rank;
    return order;
}

ir::Expr ToChannelsLast(ir::Expr planes, const ir::Dims& pixels)
{
    ir::Dims dims = pixels;
    dims.insert(dims.begin(), planes.GetType().RowSize() / ir::Product(pixels));
    return Transposed(Reshaped(planes, dims), FirstAxisMovedLast(dims.size()));
}

ir::Expr ToPlanes(ir::Expr image)
{
    return Transposed(image, ir::InverseOrder(FirstAxisMovedLast(image.GetDims().size())));
}

ir::Expr ForEachRow(const Lowered& use, size_t operand)
{
    return Broadcast(use.inputs[operand], use.result.WithDims(use.inputs[operand].GetDims()));
}
} // namespace lockstep
