#include "Ops/WindowGeometry.h"

#include "Base/Arithmetic.h"
#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>

namespace lockstep
{
namespace
{
template <typename T>
T EntryFor(const std::vector<T>& list, size_t axis, size_t windowRank, const T& fallback)
{
    if (axis < list.size())
        return list[axis];
    return axis < windowRank && !list.empty() ? list.back() : fallback;
}

std::vector<size_t> FirstAxisMovedLast(size_t rank)
{
    std::vector<size_t> order(rank);
    for (size_t axis = 0; axis < rank; ++axis)
        order[axis] = (axis + 1) % rank;
    return order;
}
} // namespace

std::vector<CNTK::DictionaryValue> AsDictionaryValues(const std::vector<bool>& flags)
{
    return {flags.begin(), flags.end()};
}

Dictionary WindowAttributes(const NDShape& strides, const std::vector<bool>& autoPadding, const NDShape& lowerPad,
                            const NDShape& upperPad)
{
    Dictionary attributes;
    attributes.Add(L"strides", strides, L"autoPadding", AsDictionaryValues(autoPadding), L"lowerPad", lowerPad,
                   L"upperPad", upperPad);
    return attributes;
}

ir::WindowAxis SlideAlong(const OpUse& use, const NDShape& input, size_t axis, size_t size, size_t windowRank)
{
    const auto setting = [&](const wchar_t* key, size_t fallback) {
        const NDShape list = use.attributes.GetOrElse(key, NDShape());
        const size_t entry = EntryFor(list.Dimensions(), axis, windowRank, fallback);
        if (list.Rank() > std::max<size_t>(input.Rank(), 1) || entry < fallback || entry > INT_MAX)
            use.Refuse(fmt::format("{} cannot be {}", ToUtf8(key), Describe(list)));
        return entry;
    };
    if (size == 0 || size > INT_MAX)
        use.Refuse(fmt::format("the window cannot have the size {} on axis {}", size, axis));
    ir::WindowAxis window{
        .input = input[axis], .size = size, .stride = setting(L"strides", 1), .dilation = setting(L"dilation", 1)};
    const size_t reach = (size - 1) * window.dilation + 1;
    const bool isPadded =
        EntryFor<CNTK::DictionaryValue>(use.Attribute<std::vector<CNTK::DictionaryValue>>(L"autoPadding"), axis,
                                        windowRank, false)
            .Value<bool>();

    const size_t lower = setting(L"lowerPad", 0);
    const size_t padded = window.input + (isPadded ? reach - 1 : lower + setting(L"upperPad", 0));
    if (reach > padded)
        use.Refuse(
            fmt::format("on axis {} the window spans {}, but the operand has only {}: pad it, or use a smaller window",
                        axis, reach, padded));
    const bool roundsUp = use.attributes.GetOrElse(L"ceilOutDim", false);
    window.output = 1 + (roundsUp ? CeilDivide(padded - reach, window.stride) : (padded - reach) / window.stride);

    // Automatic padding centres the windows' midpoints on the input.
    const ptrdiff_t slack =
        static_cast<ptrdiff_t>(window.input) - static_cast<ptrdiff_t>((window.output - 1) * window.stride + 1);
    window.padding = isPadded ? static_cast<ptrdiff_t>((reach - 1) / 2) - slack / 2 : static_cast<ptrdiff_t>(lower);
    return window;
}

ir::Window Slide(const OpUse& use, const NDShape& input, size_t rank, const NDShape& sizes)
{
    if (rank > ir::Window::MaxRank)
        use.Refuse(fmt::format("a window can slide along at most {} axes", ir::Window::MaxRank));
    ir::Window window;
    for (size_t axis = rank; axis-- > 0;)
        window.axes.push_back(SlideAlong(use, input, axis, axis < sizes.Rank() ? sizes[axis] : 1, sizes.Rank()));
    return window;
}

NDShape OutputPixels(const ir::Window& window)
{
    return DimsOf(window.Each(&ir::WindowAxis::output));
}

ir::Expr ToChannelsLast(ir::Expr planes, const ir::Window& window)
{
    ir::Dims dims = window.Each(&ir::WindowAxis::input);
    dims.insert(dims.begin(), planes.GetType().RowSize() / window.Inputs());
    return Transposed(Reshaped(planes, dims), FirstAxisMovedLast(dims.size()));
}

ir::Expr ToPlanes(ir::Expr image)
{
    return Transposed(image, ir::InverseOrder(FirstAxisMovedLast(image.GetDims().size())));
}
} // namespace lockstep
