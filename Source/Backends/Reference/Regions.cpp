// The definitions of max pooling over regions of interest, and of its gradient.
#include "Backends/Reference/Definitions.h"

#include <algorithm>
#include <cmath>

namespace lockstep::reference
{
namespace
{
// Whether a bin contains the pixel at `position` along one axis, for a region that spans `low` to `high`.
bool BinHas(const ir::RegionPool& pool, size_t axis, double low, double high, size_t bin, size_t position)
{
    const double first = std::round(low * pool.scale);
    const double size = std::max(std::round(high * pool.scale) - first + 1, 1.0) / static_cast<double>(pool.bins[axis]);
    const double offset = static_cast<double>(position) - first;
    return offset >= std::floor(static_cast<double>(bin) * size) &&
           offset < std::ceil(static_cast<double>(bin + 1) * size);
}

// Calls `visit(row, index in the image, index in the result)` for the maximum of each bin that has one.
void ForEachMaximum(const ir::RegionPool& pool, Tensor& image, Tensor& regions, const auto& visit)
{
    const size_t width = image.type.dims[1];
    const size_t channels = image.type.dims[2];
    const size_t bins = pool.bins[0] * pool.bins[1];
    for (size_t row = 0; row < image.rows; ++row)
        for (size_t i = 0; i < regions.type.dims[0] * bins * channels; ++i)
        {
            const size_t bin = i / channels % bins;
            const auto corner = [&](size_t which) { return regions.At(row, i / channels / bins * 4 + which); };
            std::optional<size_t> largest;
            for (size_t at = i % channels; at < image.type.RowSize(); at += channels)
                if (BinHas(pool, 0, corner(1), corner(3), bin / pool.bins[1], at / channels / width) &&
                    BinHas(pool, 1, corner(0), corner(2), bin % pool.bins[1], at / channels % width) &&
                    (!largest || image.At(row, at) > image.At(row, *largest)))
                    largest = at;
            if (largest)
                visit(row, *largest, i);
        }
}
} // namespace

void Define(const ir::RegionPool& pool, Operands& operands)
{
    ForEachMaximum(pool, operands.inputs[0], operands.inputs[1], [&](size_t row, size_t from, size_t to) {
        operands.outputs[0].At(row, to) = operands.inputs[0].At(row, from);
    });
}

void Define(const ir::RegionPoolGradient& gradient, Operands& operands)
{
    ForEachMaximum(gradient.pool, operands.inputs[0], operands.inputs[1], [&](size_t row, size_t from, size_t to) {
        operands.outputs[0].At(row, from) += operands.inputs[2].At(row, to);
    });
}
} // namespace lockstep::reference
