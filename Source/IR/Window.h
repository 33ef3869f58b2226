// The geometry that convolution and pooling share.
#pragma once

#include "IR/Type.h"

#include <array>

namespace lockstep::ir
{
/// One spatial axis of a window. Output `o` reads the inputs `o * stride - padding + k * dilation`, for each tap k
/// below `size`. Inputs outside the image are padding.
struct WindowAxis
{
    size_t input = 1;
    size_t output = 1;
    size_t size = 1;
    size_t stride = 1;
    size_t dilation = 1;
    ptrdiff_t padding = 0;

    ptrdiff_t Source(size_t o, size_t k) const { return static_cast<ptrdiff_t>(o * stride + k * dilation) - padding; }
    bool Exists(ptrdiff_t source) const { return source >= 0 && source < static_cast<ptrdiff_t>(input); }

    /// The padding after the end of the input. It is negative if the last window stops short of the end.
    ptrdiff_t PaddingAfter() const { return Source(output - 1, size - 1) + 1 - static_cast<ptrdiff_t>(input); }

    auto operator<=>(const WindowAxis&) const = default;
};

/// The spatial axes of a channels-last image, slowest first.
struct Window
{
    static constexpr size_t MaxRank = 3;

    std::vector<WindowAxis> axes;

    /// Collects one field from every axis.
    Dims Each(size_t WindowAxis::* field) const
    {
        Dims dims;
        for (const WindowAxis& axis : axes)
            dims.push_back(axis.*field);
        return dims;
    }

    size_t ProductOf(size_t WindowAxis::* field) const
    {
        size_t product = 1;
        for (const WindowAxis& axis : axes)
            product *= axis.*field;
        return product;
    }

    size_t Inputs() const { return ProductOf(&WindowAxis::input); }
    size_t Outputs() const { return ProductOf(&WindowAxis::output); }
    size_t Taps() const { return ProductOf(&WindowAxis::size); }

    /// Calls `visit(tap, input pixel)` for every tap of an output pixel that is not padding, in memory order.
    [[gnu::always_inline]] void ForEachTap(size_t output, const auto& visit) const
    {
        static constexpr WindowAxis absent;
        const WindowAxis& z = axes.size() > 2 ? axes[axes.size() - 3] : absent;
        const WindowAxis& y = axes.size() > 1 ? axes[axes.size() - 2] : absent;
        const WindowAxis& x = axes.empty() ? absent : axes.back();
        const std::array at{output / x.output / y.output, output / x.output % y.output, output % x.output};
        for (size_t i = 0, tap = 0; i < z.size; ++i)
            for (size_t j = 0; j < y.size; ++j)
                for (size_t k = 0; k < x.size; ++k, ++tap)
                {
                    const std::array from{z.Source(at[0], i), y.Source(at[1], j), x.Source(at[2], k)};
                    if (z.Exists(from[0]) && y.Exists(from[1]) && x.Exists(from[2]))
                        visit(tap, (size_t(from[0]) * y.input + size_t(from[1])) * x.input + size_t(from[2]));
                }
    }

    auto operator<=>(const Window&) const = default;
};
} // namespace lockstep::ir
