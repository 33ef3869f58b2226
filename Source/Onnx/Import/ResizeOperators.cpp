// ONNX's Resize and Upsample. Each axis is resized in turn, as a weighted sum of a few gathers.
#include "Onnx/Import/Node.h"

#include <algorithm>
#include <cmath>

namespace lockstep::importer
{
namespace
{
std::string ChoiceOf(Node& node, const char* name, std::initializer_list<std::string_view> choices)
{
    std::string choice = node.Text(name, *choices.begin());
    if (std::ranges::count(choices, choice) == 0)
        ThrowInvalidArgument("{} = {} is not supported", name, Quoted(choice));
    return choice;
}

// The sizes of one axis. `exact` is the new size before it is rounded down.
struct Stretch
{
    double from;
    double to;
    double exact;
};

class Resizer
{
public:
    explicit Resizer(Node& node) : m_mode(ChoiceOf(node, "mode", {"nearest", "linear", "cubic"}))
    {
        if (node.Opset() < 11)
            return;
        m_transform = ChoiceOf(node, "coordinate_transformation_mode",
                               {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                "asymmetric", "tf_half_pixel_for_nn"});
        m_rounding = ChoiceOf(node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
        m_cubic = node.Real("cubic_coeff_a", -0.75);
        m_excludesOutside = node.Int("exclude_outside", 0) != 0;
        node.Require("antialias", 0);
        ChoiceOf(node, "keep_aspect_ratio_policy", {"stretch"});
        node.Ignore({"extrapolation_value"}); // Like the region of interest, it applies only to cropping.
        node.Ignore(1);
    }

    Tensor Scaled(const Tensor& x, size_t axis, double scale) const
    {
        if (scale == 1)
            return x;
        if (Repeats(scale))
            return Repeated(x, axis, IntegerOf({scale}));
        const auto from = static_cast<double>(x.dims[axis].Fixed());
        const double exact = from * scale;
        if (m_transform == "align_corners" && std::floor(exact) != exact)
            ThrowInvalidArgument("runtimes disagree on align_corners if a scale gives no whole size: give the sizes");
        // A scale such as 0.7 is rounded, and runtimes find the size in single precision.
        return Interpolated(x, axis, {from, std::floor(static_cast<float>(exact)), exact});
    }

    Tensor Sized(const Tensor& x, size_t axis, const Number& size) const
    {
        const Number own = x.dims[axis].Size();
        if (size.symbols == own.symbols && (size == own || Repeats(size.value / own.value)))
            return Scaled(x, axis, size.value / own.value);
        const auto to = static_cast<double>(IntegerOf(size));
        return Interpolated(x, axis, {static_cast<double>(x.dims[axis].Fixed()), to, to});
    }

private:
    bool Repeats(double scale) const
    {
        const bool staysInPixel = m_transform == "asymmetric"
                                      ? m_rounding == "floor"
                                      : m_transform.ends_with("half_pixel") && m_rounding.starts_with("round");
        return m_mode == "nearest" && staysInPixel && scale >= 1 && std::floor(scale) == scale;
    }

    static Tensor Repeated(const Tensor& x, size_t axis, int64_t times)
    {
        const Dim& dim = x.dims[axis];
        if (!dim.IsFixed() && !dim.Only(Symbol::Kind::Free))
            ThrowInvalidArgument("it resizes the dimension {}", Describe(dim));
        const Dims before = Part(x.dims, 0, axis);
        const Dims after = Part(x.dims, axis + 1);
        const Tensor copies = Expanded(x.WithDims(before + Dims{dim, 1} + after), Dims{times} + Dims(after.size()));
        const Dims dims = before + Dims{dim.IsFixed() ? Merged({dim, times}) : x.builder->NewFreeDim()} + after;
        if (dim.IsFixed())
            return copies.WithDims(dims);
        const int first = AxisOf(dims, axis).StaticAxisIndex();
        return x.With(
            CNTK::Reshape(copies.View(), {NDShape::InferredDimension}, CNTK::Axis(first), CNTK::Axis(first + 2)), dims);
    }

    // The place in the operand of element i of the result.
    double Source(int64_t index, const Stretch& s) const
    {
        const auto i = static_cast<double>(index);
        if (m_transform == "asymmetric")
            return i * s.from / s.exact;
        if (m_transform == "align_corners")
            return s.to == 1 ? 0 : i * (s.from - 1) / (s.to - 1);
        const double centre = (i + 0.5) * s.from / s.exact;
        if (m_transform == "tf_half_pixel_for_nn")
            return centre;
        if (m_transform == "half_pixel_symmetric")
            return centre - 0.5 + s.from / 2 * (1 - s.to / s.exact);
        return m_transform == "pytorch_half_pixel" && s.to == 1 ? 0 : centre - 0.5;
    }

    double Nearest(double place) const
    {
        if (m_rounding == "floor" || m_rounding == "ceil")
            return m_rounding == "floor" ? std::floor(place) : std::ceil(place);
        return m_rounding == "round_prefer_floor" ? std::ceil(place - 0.5) : std::floor(place + 0.5);
    }

    // The weight of a neighbour of `place`, before the weights are made to add up to 1.
    double Weight(double place, int tap, const Stretch& s) const
    {
        const double neighbour = std::floor(place) + tap;
        const double d = std::abs(neighbour - place);
        if (m_excludesOutside && (neighbour < 0 || neighbour >= s.from))
            return 0;
        if (m_mode == "linear")
            return std::max(1 - d, 0.0);
        return d <= 1 ? ((m_cubic + 2) * d - (m_cubic + 3)) * d * d + 1 : m_cubic * (((d - 5) * d + 8) * d - 4);
    }

    Tensor Interpolated(const Tensor& x, size_t axis, const Stretch& s) const
    {
        const int64_t size = IntegerOf({s.to});
        if (size < 1 || s.from < 1)
            ThrowInvalidArgument("axis {} would be empty", axis);
        const auto gathered = [&](const std::function<double(double)>& neighbour) {
            return Gathered(x, axis, x.builder->Vector(onnx::TensorProto::INT64, size, [&](int64_t i) {
                return std::clamp(neighbour(Source(i, s)), 0.0, s.from - 1);
            }));
        };
        if (m_mode == "nearest")
            return gathered([&](double place) { return Nearest(place); });
        if (!IsFloating(x.type))
            ThrowInvalidArgument("interpolating integers is not supported");

        const int lastTap = m_mode == "linear" ? 1 : 2;
        const auto term = [&](int tap) {
            const Tensor weights = x.builder->Vector(x.type, size, [&](int64_t i) {
                double sum = 0;
                for (int other = 1 - lastTap; other <= lastTap; ++other)
                    sum += Weight(Source(i, s), other, s);
                return Weight(Source(i, s), tap, s) / sum;
            });
            return gathered([&](double place) { return std::floor(place) + tap; }) * Along(weights, axis, x.Rank());
        };
        Tensor sum = term(1 - lastTap);
        for (int tap = 2 - lastTap; tap <= lastTap; ++tap)
            sum = sum + term(tap);
        return sum;
    }

    std::string m_mode;
    std::string m_transform = "asymmetric";
    std::string m_rounding = "floor";
    double m_cubic = -0.75;
    bool m_excludesOutside = false;
};

Tensor ImportResize(Node& node)
{
    const Resizer resizer(node);
    Tensor x = node[0];
    const Integers given = node.Ints("axes");
    const Axes axes = given.empty() ? AxesFrom(0, x.Rank()) : AxisIndices(given, x.Rank());
    const size_t scalesInput = node.Opset() < 11 ? 1 : 2;
    const std::vector<double> scales = node.Has(scalesInput) ? node[scalesInput].Reals() : node.Reals("scales");
    const Numbers sizes = node.Has(3) ? node[3].Elements() : Numbers();
    if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size())
        ThrowInvalidArgument("it needs either a scale or a size for each axis");
    if (node.Opset() < 11 && std::ranges::any_of(scales, [](double scale) { return scale < 1; }))
        ThrowInvalidArgument("before opset 11, runtimes disagree on scales below 1");
    for (size_t i = 0; i < axes.size(); ++i)
        x = sizes.empty() ? resizer.Scaled(x, axes[i], scales[i]) : resizer.Sized(x, axes[i], sizes[i]);
    return x;
}
} // namespace

Operators ResizeOperators()
{
    return {{"Resize", Single(ImportResize)}, {"Upsample", Single(ImportResize)}};
}
} // namespace lockstep::importer
