#include "Backends/Reference/Definitions.h"

#include "Kernels/Philox.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace lockstep::reference
{
namespace
{
constexpr auto Number = [](double value) { return value; };
constexpr auto Choose = [](bool condition, double then, double otherwise) { return condition ? then : otherwise; };

double Evaluate(ElementOp op, double a, double b, double c)
{
    switch (op)
    {
#define LOCKSTEP_CASE(name, operands, formula)                                                                         \
    case ElementOp::name: return formula;
        LOCKSTEP_ELEMENT_OPS(LOCKSTEP_CASE)
#undef LOCKSTEP_CASE
    }
    return NAN;
}

ir::Dims Coordinates(size_t index, const ir::Dims& dims)
{
    ir::Dims coordinates(dims.size());
    for (size_t axis = dims.size(); axis-- > 0; index /= dims[axis])
        coordinates[axis] = index % dims[axis];
    return coordinates;
}

// Returns the flat index of an element. The coordinates may be those of a larger tensor that `dims` broadcasts to.
size_t IndexOf(const ir::Dims& coordinates, const ir::Dims& dims)
{
    size_t index = 0;
    for (size_t axis = 0; axis < dims.size(); ++axis)
        index = index * dims[axis] + coordinates[coordinates.size() - dims.size() + axis] % dims[axis];
    return index;
}

struct Tap
{
    size_t tap;
    size_t pixel;
};

// This deliberately avoids Window::ForEachTap, so that it can check the fast kernels, which use that function.
std::vector<Tap> TapsOf(const ir::Window& window, size_t output)
{
    const ir::Dims at = Coordinates(output, window.Each(&ir::WindowAxis::output));
    std::vector<Tap> taps;
    for (size_t tap = 0; tap < window.Taps(); ++tap)
    {
        ir::Dims source = Coordinates(tap, window.Each(&ir::WindowAxis::size));
        bool exists = true;
        for (size_t axis = 0; axis < source.size(); ++axis)
        {
            const ptrdiff_t position = window.axes[axis].Source(at[axis], source[axis]);
            exists = exists && window.axes[axis].Exists(position);
            source[axis] = static_cast<size_t>(position);
        }
        if (exists)
            taps.push_back({tap, IndexOf(source, window.Each(&ir::WindowAxis::input))});
    }
    return taps;
}

// Pooling is a weighted sum. Calls `visit(row, index in the image, index in the result, weight)`.
void ForEachPooled(const ir::Pool& pool, Tensor& image, const auto& visit)
{
    const size_t channels = image.type.dims.back();
    for (size_t output = 0; output < pool.window.Outputs(); ++output)
        for (size_t i = 0; i < image.rows * channels; ++i)
        {
            const size_t row = i / channels;
            const size_t channel = i % channels;
            std::vector<Tap> taps = TapsOf(pool.window, output);
            if (pool.kind == ir::PoolKind::Max)
                taps = {
                    std::ranges::max(taps, {}, [&](Tap tap) { return image.At(row, tap.pixel * channels + channel); })};
            const size_t divisor = pool.kind == ir::PoolKind::AverageWithPadding ? pool.window.Taps() : taps.size();
            for (const Tap tap : taps)
                visit(row, tap.pixel * channels + channel, output * channels + channel,
                      1.0 / static_cast<double>(divisor));
        }
}
} // namespace

void Define(const ir::Fused& fused, Operands& operands)
{
    for (size_t k = 0; k < fused.reductions.size(); ++k)
        std::ranges::fill(operands.outputs[fused.Reduced()[k].output].elements, NeutralOf(fused.reductions[k]));
    std::vector<ir::Fused::Slice> parts(operands.inputs.size());
    for (size_t input = 0; input < parts.size(); ++input)
        parts[input] = fused.PartRead(input, operands.inputs[input].type);
    for (size_t i = 0; i < fused.space.Size(operands.rows); ++i)
    {
        const ir::Dims coordinates = Coordinates(i % fused.space.RowSize(), fused.space.dims);
        const auto element = [&](Tensor& tensor, const ir::Dims& dims, const ir::Strip& strip) -> double& {
            return tensor.At(i / fused.space.RowSize(), strip.Place(IndexOf(coordinates, dims)));
        };
        std::vector<double> values(operands.inputs.size());
        for (size_t input = 0; input < values.size(); ++input)
            values[input] = element(operands.inputs[input], parts[input].type.dims, parts[input].strip);
        values.insert(values.end(), fused.literals.begin(), fused.literals.end());
        for (const auto& [op, from] : fused.ops)
            values.push_back(Evaluate(op, values[from[0]], values[from[1]], values[from[2]]));

        for (const auto& [value, output, strip] : fused.Unreduced())
            element(operands.outputs[output], fused.space.dims, strip) = values[value];
        for (size_t k = 0; k < fused.reductions.size(); ++k)
        {
            Tensor& totals = operands.outputs[fused.Reduced()[k].output];
            double& total = element(totals, totals.type.dims, {});
            const double value = values[fused.Reduced()[k].value];
            if (fused.reductions[k] == ir::ReduceOp::Max)
                total = std::max(total, value);
            else
                total = fused.reductions[k] == ir::ReduceOp::Sum ? total + value : total * value;
        }
    }
}

void Define(const ir::Iota& /*iota*/, Operands& operands)
{
    std::iota(operands.outputs[0].elements.begin(), operands.outputs[0].elements.end(), 0.0);
}

void Define(const ir::Random& random, Operands& operands)
{
    Tensor& result = operands.outputs[0];
    for (size_t row = 0; row < result.rows; ++row)
    {
        const auto position = static_cast<uint64_t>(operands.inputs[0].At(row, 0));
        for (size_t i = 0; i < result.type.RowSize(); ++i)
            result.At(row, i) = UnitInterval(RandomBlock(random.seed, position, i / 4)[i % 4]);
    }
}

void Define(const ir::Convert& /*convert*/, Operands& operands)
{
    operands.outputs[0].elements = operands.inputs[0].elements;
}

void Define(const ir::Transpose& transpose, Operands& operands)
{
    Tensor& source = operands.inputs[0];
    Tensor& result = operands.outputs[0];
    for (size_t i = 0; i < source.type.RowSize(); ++i)
    {
        const ir::Dims from = Coordinates(i, source.type.dims);
        ir::Dims to;
        for (const size_t axis : transpose.order)
            to.push_back(from[axis]);
        for (size_t row = 0; row < source.rows; ++row)
            result.At(row, IndexOf(to, result.type.dims)) = source.At(row, i);
    }
}

void Define(const ir::MatMul& product, Operands& operands)
{
    Tensor& a = operands.inputs[0];
    Tensor& b = operands.inputs[1];
    Tensor& c = operands.outputs[0];
    const bool foldsRows = a.type.HasRows() && !(b.type.HasRows() && c.type.HasRows());
    const auto interleaves = [&](const Tensor& x) { return foldsRows && x.type.HasRows() && x.type.dims.size() == 3; };
    const auto heightOf = [&](const Tensor& x) { return x.type.dims[interleaves(x) ? 0 : x.type.dims.size() - 2]; };
    const size_t m = heightOf(c);
    const size_t n = c.type.dims.back();
    const size_t inner = product.transposeA ? heightOf(a) : a.type.dims.back();
    const size_t batch = c.type.RowSize() / (m * n);
    for (size_t entry = 0; entry < a.rows * batch; ++entry)
    {
        const auto at = [&](Tensor& x, bool isTransposed, size_t i, size_t j) -> double& {
            if (isTransposed)
                std::swap(i, j);
            const size_t line = interleaves(x) ? i * batch + entry % batch : entry % batch * heightOf(x) + i;
            return x.At(entry / batch, line * x.type.dims.back() + j);
        };
        for (size_t i = 0; i < m; ++i)
            for (size_t j = 0; j < n; ++j)
                for (size_t k = 0; k < inner; ++k)
                    at(c, false, i, j) += at(a, product.transposeA, i, k) * at(b, product.transposeB, k, j);
    }
}

void Define(const ir::Convolution& convolution, Operands& operands)
{
    const auto computed = static_cast<size_t>(convolution.computes);
    const size_t groupChannels = convolution.channels / convolution.groups;
    const size_t groupMaps = convolution.maps / convolution.groups;
    const size_t rows = std::max(operands.inputs[0].rows, operands.inputs[1].rows);
    for (size_t output = 0; output < convolution.window.Outputs(); ++output)
        for (const auto [tap, pixel] : TapsOf(convolution.window, output))
            for (size_t map = 0; map < convolution.maps; ++map)
                for (size_t channel = 0; channel < groupChannels; ++channel)
                {
                    // In the order of ConvolutionPart.
                    std::vector indices{pixel * convolution.channels + map / groupMaps * groupChannels + channel,
                                        (map * groupChannels + channel) * convolution.window.Taps() + tap,
                                        output * convolution.maps + map};
                    const size_t target = indices[computed];
                    indices.erase(indices.begin() + static_cast<ptrdiff_t>(computed));
                    for (size_t row = 0; row < rows; ++row)
                        operands.outputs[0].At(row, target) +=
                            operands.inputs[0].At(row, indices[0]) * operands.inputs[1].At(row, indices[1]);
                }
}

void Define(const ir::Pool& pool, Operands& operands)
{
    ForEachPooled(pool, operands.inputs[0], [&](size_t row, size_t from, size_t to, double weight) {
        operands.outputs[0].At(row, to) += weight * operands.inputs[0].At(row, from);
    });
}

void Define(const ir::PoolGradient& gradient, Operands& operands)
{
    ForEachPooled(gradient.pool, operands.inputs[0], [&](size_t row, size_t from, size_t to, double weight) {
        operands.outputs[0].At(row, from) += weight * operands.inputs[1].At(row, to);
    });
}

void Define(const ir::Unpool& unpool, Operands& operands)
{
    std::map<std::pair<size_t, size_t>, size_t> lastWindows; // By row and index in the image.
    ForEachPooled({ir::PoolKind::Max, unpool.window}, operands.inputs[0],
                  [&](size_t row, size_t from, size_t to, double /*weight*/) { lastWindows[{row, from}] = to; });
    for (const auto& [place, window] : lastWindows)
    {
        const auto [row, pixel] = place;
        operands.outputs[0].At(row, unpool.isGradient ? window : pixel) =
            operands.inputs[1].At(row, unpool.isGradient ? pixel : window);
    }
}
} // namespace lockstep::reference
