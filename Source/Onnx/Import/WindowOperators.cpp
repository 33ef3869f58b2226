// ONNX's convolutions and pools.
#include "Onnx/Import/Node.h"

#include <algorithm>
#include <climits>
#include <utility>

namespace lockstep::importer
{
namespace
{
// How a window slides along one spatial axis.
struct Slide
{
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t before = 0;
    int64_t after = 0;

    int64_t Span() const { return (size - 1) * dilation + 1; }
};

using Slides = std::vector<Slide>;

// One setting for each axis, in CNTK's order.
std::vector<size_t> Each(const Slides& slides, int64_t Slide::* setting)
{
    std::vector<size_t> values;
    for (size_t axis = slides.size(); axis-- > 0;)
        values.push_back(static_cast<size_t>(slides[axis].*setting));
    return values;
}

Integers Setting(Node& node, const char* name, size_t count, int64_t least)
{
    Integers values = node.Ints(name);
    if (values.empty())
        values.assign(count, least);
    if (values.size() != count || std::ranges::min(values) < least || std::ranges::max(values) > INT_MAX)
        ThrowInvalidArgument("'{}' must have {} numbers, each from {} to {}", name, count, least, INT_MAX);
    return values;
}

Dims PixelsOf(const Tensor& x)
{
    Dims pixels = Part(x.dims, 2);
    if (pixels.empty() || pixels.size() > 3)
        ThrowInvalidArgument("the operand {} must have 1 to 3 axes after the batch and the channels", Describe(x.dims));
    for (const Dim& dim : pixels)
        if ((!dim.IsFixed() && !dim.Only(Symbol::Kind::Free)) || dim.FixedPart() > INT_MAX)
            ThrowInvalidArgument("it slides a window along the dimension {}", Describe(dim));
    return pixels;
}

// Reads all settings but the automatic padding. A pool has no `kernel`.
Slides SlidesOf(Node& node, size_t rank, const Dims& kernel = {})
{
    const bool hasSizes = !node.Ints("kernel_shape").empty();
    const Integers sizes = Setting(node, "kernel_shape", rank, 1);
    const Integers strides = Setting(node, "strides", rank, 1);
    const Integers dilations = Setting(node, "dilations", rank, 1);
    const Integers pads = Setting(node, "pads", 2 * rank, 0);
    Slides slides;
    for (size_t axis = 0; axis < rank; ++axis)
    {
        const int64_t size = kernel.empty() ? sizes[axis] : kernel[axis].Fixed();
        if ((hasSizes ? size != sizes[axis] : kernel.empty()) || size > INT_MAX)
            ThrowInvalidArgument("'kernel_shape' is missing, or differs from the shape of the weights");
        slides.push_back({size, strides[axis], dilations[axis], pads[axis], pads[rank + axis]});
    }
    return slides;
}

std::string AutoPadOf(Node& node)
{
    std::string mode = node.Text("auto_pad", "NOTSET");
    if (mode != "NOTSET" && mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER")
        ThrowInvalidArgument("auto_pad cannot be {}", Quoted(mode));
    return mode;
}

void DividePadding(Slide& slide, int64_t total, bool favoursEnd)
{
    slide.before = favoursEnd ? total / 2 : total - total / 2;
    slide.after = total - slide.before;
}

void PadAutomatically(Slides& slides, const Dims& pixels, const std::string& mode)
{
    for (size_t axis = 0; axis < slides.size() && mode != "NOTSET"; ++axis)
    {
        Slide& slide = slides[axis];
        const int64_t rest = mode == "VALID" || slide.stride == 1 ? 1 : (pixels[axis].Fixed() - 1) % slide.stride + 1;
        DividePadding(slide, mode == "VALID" ? 0 : std::max<int64_t>(slide.Span() - rest, 0), mode == "SAME_UPPER");
    }
}

// The pixels of a window operator's result. `shape` starts with them.
Dims PixelsAfter(Builder& builder, const Dims& pixels, const Slides& slides, const NDShape& shape)
{
    Dims result = pixels;
    for (size_t axis = 0; axis < pixels.size(); ++axis)
    {
        const Slide& slide = slides[axis];
        if (pixels[axis].IsFixed())
            result[axis] = static_cast<int64_t>(shape[pixels.size() - 1 - axis]);
        else if (slide.stride != 1 || slide.before + slide.after + 1 != slide.Span())
            result[axis] = builder.NewFreeDim();
    }
    return result;
}

// Lockstep convolves one image of each sample, so a first dimension with a fixed part is taken image by image.
Tensor Convolved(Node& node, const Slides& slides, const std::function<FunctionPtr(const Variable&)>& convolve)
{
    const Tensor& x = node[0];
    if (x.dims[0].IsOpen())
        ThrowInvalidArgument("the first dimension of {} must be fixed, or be the batch", Describe(x.dims));
    const int64_t count = x.dims[0].FixedPart();
    x.builder->GetStorage().Spend(count > 1 ? std::min<int64_t>(count, INT_MAX) * 1024 : 0);
    const Tensor images = x.WithDims(Dims{count} + Part(x.dims, 1));
    Variables results{convolve(Sliced(images, 0, 0, 1).View())};
    for (int64_t i = 1; i < count; ++i)
        results.emplace_back(convolve(Sliced(images, 0, i, 1).View()));

    const NDShape shape = results[0].Shape();
    const Dims dims = Dims{x.dims[0], static_cast<int64_t>(shape[slides.size()])} +
                      PixelsAfter(*x.builder, PixelsOf(x), slides, shape);
    const CNTK::Axis last(static_cast<int>(shape.Rank()));
    const Tensor y = x.With(count == 1 ? results[0] : Variable(CNTK::Splice(results, last)), dims);
    return node.Has(2) ? y + Along(node[2], 1, dims.size()) : y;
}

// Checks the weights against the operand, and returns the number of groups.
size_t GroupsOf(Node& node, bool isTransposed)
{
    const Dims& image = node[0].dims;
    const Dims& kernel = node[1].dims;
    const int64_t groups = node.Int("group", 1);
    if (kernel.size() != image.size() || !AreFixed(kernel) || groups < 1 || kernel[0].Fixed() % groups != 0 ||
        image[1] != (isTransposed ? kernel[0] : Merged({kernel[1], groups})))
        ThrowInvalidArgument("the weights {} in {} groups do not fit the operand {}", Describe(kernel), groups,
                             Describe(image));
    return static_cast<size_t>(groups);
}

Tensor ImportConv(Node& node)
{
    const Dims pixels = PixelsOf(node[0]);
    const size_t groups = GroupsOf(node, false);
    Slides slides = SlidesOf(node, pixels.size(), Part(node[1].dims, 2));
    PadAutomatically(slides, pixels, AutoPadOf(node));
    return Convolved(node, slides, [&](const Variable& image) {
        return CNTK::Internal::Convolution(node[1].View(true), image, Each(slides, &Slide::stride), {true},
                                           Each(slides, &Slide::before), Each(slides, &Slide::after),
                                           Each(slides, &Slide::dilation), false, {0}, groups, 0);
    });
}

// Sets the padding of a transposed convolution along one axis. Without a fixed size, the result is the smallest one.
std::optional<int64_t> TransposedSize(Slide& slide, const Dim& dim, int64_t extra, const std::string& mode,
                                      std::optional<int64_t> wanted)
{
    if (mode == "VALID")
        slide.before = slide.after = 0;
    if (!dim.IsFixed() && !wanted && !mode.starts_with("SAME") && slide.after >= extra)
    {
        slide.after -= extra;
        return std::nullopt;
    }
    const int64_t full = (dim.Fixed() - 1) * slide.stride + extra + slide.Span();
    if (!wanted && mode.starts_with("SAME"))
        wanted = dim.Fixed() * slide.stride;
    if (wanted)
        DividePadding(slide, std::max<int64_t>(full - *wanted, 0), mode == "SAME_UPPER");
    return Dim(wanted.value_or(full - slide.before - slide.after)).Fixed();
}

Tensor ImportConvTranspose(Node& node)
{
    const Dims pixels = PixelsOf(node[0]);
    const size_t rank = pixels.size();
    const size_t groups = GroupsOf(node, true);
    Slides slides = SlidesOf(node, rank, Part(node[1].dims, 2));
    const std::string mode = AutoPadOf(node);
    const Integers extra = Setting(node, "output_padding", rank, 0);
    const Integers wanted = node.Ints("output_shape").empty() ? Integers() : Setting(node, "output_shape", rank, 1);
    if (node.Opset() < 11 && (!wanted.empty() || mode.starts_with("SAME")))
        ThrowInvalidArgument("before opset 11, runtimes disagree on its automatic padding: give 'pads'");

    std::vector<size_t> shape;
    for (size_t axis = rank; axis-- > 0;)
        if (const auto size = TransposedSize(slides[axis], pixels[axis], extra[axis], mode,
                                             wanted.empty() ? std::nullopt : std::optional(wanted[axis])))
            shape.push_back(static_cast<size_t>(*size));
    if (!shape.empty() && (shape.size() != rank || std::ranges::min(shape) == 0))
        ThrowInvalidArgument("the sizes of its result must be positive, and either all fixed or all free");
    shape.push_back(shape.empty() ? 0 : static_cast<size_t>(node[1].dims[1].Fixed()) * groups);
    return Convolved(node, slides, [&](const Variable& image) {
        return CNTK::Internal::Convolution(node[1].View(true), image, Each(slides, &Slide::stride), {true},
                                           Each(slides, &Slide::before), Each(slides, &Slide::after),
                                           Each(slides, &Slide::dilation), true, shape, groups, 0);
    });
}

// A pool treats the images of a sample as further channels.
Variable PlanesOf(const Tensor& x)
{
    const Dim planes = Merged(Part(x.dims, 0, 2));
    if (planes.IsOpen())
        ThrowInvalidArgument("the first dimensions of {} must be fixed, or be the batch", Describe(x.dims));
    return x.View(ShapeOf(Dims{planes.FixedPart()} + PixelsOf(x), true));
}

Tensor Pooled(Node& node, CNTK::PoolingType type)
{
    const Tensor& x = node[0];
    const Dims pixels = PixelsOf(x);
    Slides slides = SlidesOf(node, pixels.size());
    const std::string mode = AutoPadOf(node);
    PadAutomatically(slides, pixels, mode);
    if (std::ranges::any_of(slides, [](const Slide& slide) { return slide.dilation != 1; }))
        ThrowInvalidArgument("a dilated pool is not supported");
    node.Ignore({"storage_order"}); // It applies only to the indices of the maxima.

    // ceil_mode adds a last window if that starts before the end, which is the same as more padding that never counts.
    bool countsPadding = type == CNTK::PoolingType::Average && node.Int("count_include_pad", 0) != 0;
    Slides rounded = slides;
    Variable planes = PlanesOf(x);
    if (node.Int("ceil_mode", 0) != 0 && mode == "NOTSET")
    {
        for (Slide& slide : rounded)
            slide.after = std::max(slide.after, std::min(slide.after + slide.stride - 1, slide.size - 1));
        if (std::exchange(countsPadding, false))
        {
            const auto margins = [&](int64_t Slide::* side) { return NDShape(Each(slides, side)).AppendShape({0}); };
            planes = CNTK::Pad(planes, CNTK::PaddingMode::CONSTANTPAD, margins(&Slide::before).Dimensions(),
                               margins(&Slide::after).Dimensions());
            for (size_t axis = 0; axis < slides.size(); ++axis)
                rounded[axis] = {slides[axis].size, slides[axis].stride, 1, 0,
                                 rounded[axis].after - slides[axis].after};
        }
    }
    const Variable y = CNTK::Pooling(planes, type, Each(rounded, &Slide::size), Each(rounded, &Slide::stride),
                                     Each(rounded, &Slide::before), Each(rounded, &Slide::after), false, countsPadding);
    return x.With(y, Part(x.dims, 0, 2) + PixelsAfter(*x.builder, pixels, slides, y.Shape()));
}

Operator GlobalPool(const wchar_t* reduction, CNTK::PoolingType type)
{
    return Single([=](Node& node) {
        const Tensor& x = node[0];
        const Dims pixels = Part(x.dims, 2);
        const auto isDynamic = [](const Dim& dim) { return !dim.IsFixed() && !dim.Only(Symbol::Kind::Free); };
        if (pixels.empty() || pixels.size() > 3 || std::ranges::any_of(pixels, isDynamic))
            return Reduced(x, AxesFrom(2, x.Rank()), reduction);
        return x.With(CNTK::Pooling(PlanesOf(x), type, NDShape::Unknown()), Part(x.dims, 0, 2) + Dims(pixels.size()));
    });
}
} // namespace

Operators WindowOperators()
{
    using enum CNTK::PoolingType;
    return {
        {"AveragePool", Single([](Node& n) { return Pooled(n, Average); })},
        {"Conv", Single(ImportConv)},
        {"ConvTranspose", Single(ImportConvTranspose)},
        {"GlobalAveragePool", GlobalPool(L"Mean", Average)},
        {"GlobalMaxPool", GlobalPool(L"Max", Max)},
        {"MaxPool", Single([](Node& n) { return Pooled(n, Max); })},
    };
}
} // namespace lockstep::importer
