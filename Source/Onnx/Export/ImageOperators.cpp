// Convolution, pooling, batch normalization and cropping. ONNX's images have the order of CNTK's, channels first.
#include "Execution/Lowering/Lowerer.h"
#include "Onnx/Export/Operators.h"
#include "Ops/Images/WindowGeometry.h"

#include <algorithm>
#include <cmath>

namespace lockstep::onnx_export
{
namespace
{
// Runs `body` on `x` with exactly one leading axis, which ONNX's operators on images need.
Value OnImages(const Value& x, const std::function<Value(const Value&)>& body)
{
    if (x.lead != Lead::None)
        return body(x.lead == Lead::Steps ? Spread(x, Lead::Rows) : x);
    const Value result = body({x.builder, Unsqueezed(x, 0).tensor, x.element, x.dims, x.layout, Lead::Batch});
    return Squeezed({x.builder, result.tensor, result.element, Chained({1}, result.dims), x.layout}, {0});
}

// How a window moves over an image whose first static axis holds the channels.
class Sliding
{
public:
    /// `sizes` is the window's shape, and `rank` that of the operand to which the attributes refer.
    Sliding(const Use& use, const Value& image, const NDShape& sizes, size_t rank) : m_builder(use.builder)
    {
        for (int64_t axis = 1; axis < image.Rank(); ++axis)
        {
            const WindowRule rule = RuleAlong(use, static_cast<size_t>(image.Rank() - 1 - axis), rank, sizes);
            m_sizes.push_back(static_cast<int64_t>(rule.size));
            m_strides.push_back(static_cast<int64_t>(rule.stride));
            m_dilations.push_back(static_cast<int64_t>(rule.dilation));
            if (image.Dim(axis) == Free)
            {
                AddFreeAxis(rule, {image.builder, SizesOf(image, axis, axis + 1), Element::Int64, {1}});
                continue;
            }
            const ir::WindowAxis window = Slide(use, rule, static_cast<size_t>(image.Dim(axis)));
            m_before.push_back(window.padding);
            m_after.push_back(std::max<int64_t>(window.PaddingAfter(), 0));
            m_shifts.push_back(m_builder.Vector({0}));
            m_outputs.push_back(static_cast<int64_t>(window.output));
        }
    }

    /// Whether an operator's own attribute can express the padding. A pooling window must also touch the image.
    bool FitsAttribute(bool isPooling) const
    {
        for (size_t i = 0; i < m_sizes.size(); ++i)
            if (m_before[i] < 0 || (isPooling && std::max(m_before[i], m_after[i]) >= m_sizes[i]))
                return false;
        return !m_isShifted;
    }

    Attributes GetAttributes(bool withPadding) const
    {
        Attributes attributes{{"kernel_shape", m_sizes}, {"strides", m_strides}};
        if (withPadding)
            attributes["pads"] = Chained(m_before, m_after);
        if (std::ranges::max(m_dilations) != 1)
            attributes["dilations"] = m_dilations;
        return attributes;
    }

    Ints Result(int64_t channels) const { return Chained({channels}, m_outputs); }

    Value Padded(const Value& image, double fill) const
    {
        Ints dims(image.dims.size(), Free);
        dims.front() = image.Dim(0);
        return image.Apply("Pad", {Pads(), Number(image, fill).tensor}, {}, dims);
    }

    Value WithoutPadding(const Value& padded, const Ints& dims) const
    {
        return padded.Apply("Pad", {m_builder.Add("Neg", {Pads()})}, {}, dims);
    }

private:
    // This follows Slide. With a stride above 2, automatic padding moves the windows according to the image's size.
    void AddFreeAxis(const WindowRule& rule, const Value& size)
    {
        const size_t rounding = rule.roundsUp ? rule.stride - 1 : 0;
        const size_t before = rule.isAutoPadded ? (rule.DilatedSize() - 1) / 2 : rule.lowerPad;
        m_before.push_back(static_cast<int64_t>(before));
        m_after.push_back(static_cast<int64_t>(rule.Padding() - before + rounding));
        m_outputs.push_back(Free);
        const auto number = [&](size_t value) { return Number(size, static_cast<double>(value)); };
        const Value room = size - number(1);
        const Value slack = room - (room + number(rounding)) / number(rule.stride) * number(rule.stride);
        const bool isShifted = rule.isAutoPadded && rule.stride > 2;
        m_shifts.push_back(isShifted ? (slack / number(2)).tensor : m_builder.Vector({0}));
        m_isShifted = m_isShifted || isShifted;
    }

    Tensor Pads() const
    {
        const Tensor none = m_builder.Vector({0, 0});
        const Tensor shifts = m_builder.Joined(m_shifts);
        return m_builder.Joined({none, m_builder.Add("Sub", {m_builder.Vector(m_before), shifts}), none,
                                 m_builder.Add("Add", {m_builder.Vector(m_after), shifts})});
    }

    Builder& m_builder;
    Ints m_sizes;
    Ints m_strides;
    Ints m_dilations;
    Ints m_before;
    Ints m_after;
    Ints m_outputs;
    Tensors m_shifts;
    bool m_isShifted = false;
};

// Apart from the padding, the geometry is the same for any size of a free axis.
ir::Convolution GeometryOf(const Use& use)
{
    constexpr size_t anySize = size_t{1} << 16;
    std::vector<NDShape> shapes = use.shapes;
    const NDShape& kernel = shapes[0];
    NDShape& operand = shapes[1];
    if (!IsKnown(kernel))
        Unexportable("its kernel has a free dimension");
    const size_t last = operand.Rank() - 1;
    if (IsOpen(operand[last]))
        operand[last] = !use.Attribute(L"transpose", false) ? kernel[last] * use.Attribute<size_t>(L"groups", 1)
                        : kernel.Rank() > operand.Rank()    ? kernel.Dimensions().back()
                                                            : 1;
    for (size_t axis = 0; axis < last; ++axis)
        operand[axis] = IsOpen(operand[axis]) ? anySize : operand[axis];
    return ConvolutionOf(use.function.Use(shapes));
}

Value ConvolvedBack(const ir::Convolution& geometry, const Value& maps, const Value& kernel)
{
    const auto each = [&](size_t ir::WindowAxis::* field) {
        const ir::Dims values = geometry.window.Each(field);
        return Ints(values.begin(), values.end());
    };
    Ints before;
    Ints after;
    Ints dims{static_cast<int64_t>(geometry.channels)};
    for (const ir::WindowAxis& axis : geometry.window.axes)
    {
        before.push_back(axis.padding);
        after.push_back(axis.PaddingAfter());
        dims.push_back(maps.Dim(std::ssize(dims)) == Free ? Free : static_cast<int64_t>(axis.input));
    }

    // The attribute cuts pixels off. Those that no window reaches are added afterwards.
    const auto partsAbove = [](Ints values, int64_t sign) {
        for (int64_t& value : values)
            value = std::max<int64_t>(sign * value, 0);
        return values;
    };
    const Ints added = partsAbove(Chained(Chained({0, 0}, before), Chained({0, 0}, after)), -1);
    const Value image = InFloat("ConvTranspose", {maps, kernel},
                                {{"strides", each(&ir::WindowAxis::stride)},
                                 {"dilations", each(&ir::WindowAxis::dilation)},
                                 {"group", static_cast<int64_t>(geometry.groups)},
                                 {"pads", partsAbove(Chained(before, after), 1)}},
                                dims);
    return std::ranges::max(added) == 0 ? image : image.Apply("Pad", {image.builder->Vector(added)}, {}, dims);
}

Value TranslateConvolution(const Use& use)
{
    ir::Convolution geometry = GeometryOf(use);
    const bool isTransposed = geometry.computes == ir::ConvolutionPart::Image;
    const size_t rank = use.Shape(1).Rank();
    const bool slidesAlongChannels = geometry.window.axes.size() == rank;
    const auto maps = static_cast<int64_t>(geometry.maps);
    const auto channels = static_cast<int64_t>(geometry.channels);
    const bool hasPixels = !geometry.window.axes.empty();
    if (!hasPixels)
        geometry.window.axes.emplace_back();
    const ir::Dims taps = geometry.window.Each(&ir::WindowAxis::size);
    const Value kernel = Reshaped(
        use.inputs[0], Chained({maps, channels / static_cast<int64_t>(geometry.groups)}, {taps.begin(), taps.end()}));
    const Attributes groups{{"group", static_cast<int64_t>(geometry.groups)}};

    return OnImages(use.inputs[1], [&](Value x) {
        if (!hasPixels)
            return Squeezed(InFloat(isTransposed ? "ConvTranspose" : "Conv", {Unsqueezed(x, 1), kernel}, groups,
                                    {isTransposed ? channels : maps, 1}),
                            {1});
        if (slidesAlongChannels)
            x = isTransposed ? Replaced(x, 0, 1, {maps, x.Dim(0) / maps}) : Unsqueezed(x, 0);
        if (isTransposed)
            return Merged(ConvolvedBack(geometry, x, kernel), 0, slidesAlongChannels ? 2 : 1);
        const Sliding sliding(use, x, use.Shape(0).SubShape(0, rank), rank);
        const bool fits = sliding.FitsAttribute(false);
        Attributes attributes = sliding.GetAttributes(fits);
        attributes.insert(groups.begin(), groups.end());
        const Value result =
            InFloat("Conv", {fits ? x : sliding.Padded(x, 0), kernel}, attributes, sliding.Result(maps));
        return Merged(result, 0, slidesAlongChannels ? 2 : 1);
    });
}

// Runs `body` on an image whose channels are all the first axes of `x` along which the window does not pool.
Value OnPooledAxes(const Use& use, const Value& x, const wchar_t* windowKey,
                   const std::function<Value(const Value&, const Sliding&)>& body)
{
    const size_t rank = x.dims.size();
    NDShape sizes = use.Attribute<NDShape>(windowKey);
    if (sizes.IsUnknown())
        sizes = ShapeFrom(x.Dims(1, x.Rank()));
    else if (sizes.Rank() != 0 && sizes.Dimensions().back() == NDShape::InferredDimension)
        sizes = sizes.SubShape(0, sizes.Rank() - 1);
    size_t pooled = rank;
    while (pooled > std::clamp<size_t>(rank - 1, 1, ir::Window::MaxRank) &&
           RuleAlong(use, pooled - 1, rank, sizes).LeavesAxisAlone())
        --pooled;
    const auto kept = static_cast<int64_t>(rank - pooled);
    return OnImages(x, [&](const Value& images) {
        const Value image = Merged(images, 0, kept);
        return Replaced(body(image, Sliding(use, image, sizes, rank)), 0, 1, x.Dims(0, kept), SizesOf(images, 0, kept));
    });
}

// Whether there is one window, which covers all the pixels of each channel and no padding.
bool IsGlobal(const Use& use)
{
    const NDShape& image = use.Shape(0);
    const NDShape pixels = image.SubShape(0, image.Rank() - 1);
    const auto& sizes = use.Attribute<NDShape>(L"poolingWindowShape");
    if (pixels.Rank() == 0 || (!sizes.IsUnknown() && sizes != pixels))
        return false;
    for (size_t axis = 0; axis < image.Rank(); ++axis)
        if (const WindowRule rule = RuleAlong(use, axis, image.Rank(), NDShape(pixels.Rank(), 2));
            axis < pixels.Rank() ? rule.Padding() != 0 : !rule.LeavesAxisAlone())
            return false;
    return true;
}

Value TranslatePooling(const Use& use)
{
    const Value& x = use.inputs[0];
    const bool isMax = use.Attribute<size_t>(L"poolingType") == static_cast<size_t>(CNTK::PoolingType::Max);
    const bool countsPadding = use.Attribute(L"includePad", false);
    if (IsGlobal(use))
        return OnImages(x, [&](const Value& image) {
            return image.element == Element::Float
                       ? image.Apply(isMax ? "GlobalMaxPool" : "GlobalAveragePool", {}, {}, use.dims)
                       : Reduced(isMax ? "Max" : "Mean", image, AxesBetween(1, image.Rank()));
        });
    return OnPooledAxes(use, x, L"poolingWindowShape", [&](const Value& image, const Sliding& sliding) {
        const bool fits = sliding.FitsAttribute(true);
        const Ints dims = sliding.Result(image.Dim(0));
        Attributes attributes = sliding.GetAttributes(fits);
        if (isMax)
            return (fits ? image : sliding.Padded(image, -HUGE_VAL)).Apply("MaxPool", {}, attributes, dims);
        attributes["count_include_pad"] = countsPadding || !fits ? 1 : 0;
        if (fits)
            return InFloat("AveragePool", {image}, attributes, dims);

        // ONNX Runtime would merge a Pad with zeros into the pooling, and then refuse that much padding.
        const Value isPixel = sliding.Padded(Filled(image, 1), 0);
        const auto mean = [&](const Value& padded) {
            return InFloat("AveragePool", {padded * isPixel}, attributes, dims);
        };
        const Value padded = mean(sliding.Padded(image, 0));
        return countsPadding ? padded : padded / mean(isPixel);
    });
}

Value TranslateUnpooling(const Use& use)
{
    Builder& builder = use.builder;
    const Values alike = SpreadAlike(use.inputs);
    const auto flat = [&](Tensor tensor) { return builder.Add("Reshape", {tensor, builder.Vector({-1})}); };
    return OnPooledAxes(use, alike[1], L"unpoolingWindowShape", [&](const Value& image, const Sliding& sliding) {
        // A window of only NaN or minus infinity would give an index that lies in another image.
        constexpr double low = -1e38;
        const Value padded = sliding.Padded(Choose(image > Number(image, low), image, Number(image, low)), 2 * low);
        const Tensor places = builder.AddWithOutputs(2, "MaxPool", {padded.tensor}, sliding.GetAttributes(false))[1];
        const Tensor filled =
            builder.Add("ScatterElements", {flat(Filled(padded, 0).tensor), flat(places), flat(alike[0].tensor)});
        const Tensor result = builder.Add("Reshape", {filled, builder.Add("Shape", {padded.tensor})});
        return sliding.WithoutPadding(padded.With(result, padded.dims), image.dims);
    });
}

Value TranslateRoiPooling(const Use& use)
{
    Builder& builder = use.builder;
    const Values alike = SpreadAlike(use.inputs);
    const Ints bins = DimsFrom(use.Attribute<NDShape>(L"roiOutputShape"));
    const auto scale = static_cast<float>(use.Attribute<double>(L"spatialScale"));
    return OnImages(alike[0], [&](const Value& image) {
        // ONNX takes one list of regions, each of which begins with the index of its image.
        const Tensor images = builder.Add("Shape", {image.tensor}, {{"end", 1}});
        const Tensor count = SizesOf(alike[1], 0, 1);
        const Tensor shape = builder.Joined({images, count, builder.Vector({4})});
        const Value given{&builder, builder.Add("Reshape", {alike[1].tensor, shape}), image.element, {Free, Free, 4}};
        const Value isUsable = Map("Abs", {given}) < Number(given, ir::RegionPool::Farthest);
        const Value corners = Choose(isUsable, given, Number(given, 0));
        const Value owners =
            Cast(Unsqueezed(Indices(builder, images), 1, 2), image.element) + Filled(Sliced(corners, 2, 0, 1, 1, 1), 0);
        const Value pooled = InFloat("MaxRoiPool", {image, Merged(Concatenated({owners, corners}, 2), 0, 2)},
                                     {{"pooled_shape", bins}, {"spatial_scale", scale}}, {});
        return pooled.Apply("Reshape", {builder.Joined({images, count, SizesOf(image, 0, 1), builder.Vector(bins)})},
                            {}, use.dims);
    });
}

Value TranslateBatchNormalization(const Use& use)
{
    const auto channels = static_cast<int64_t>(use.Shape(1).TotalSize());
    const auto vector = [&](size_t operand) { return Reshaped(use.inputs[operand], {channels}); };

    // The attribute is a float, so for a double the rest of epsilon is added to the variance.
    const double epsilon = use.Attribute<double>(L"epsilon");
    const auto rounded = static_cast<float>(epsilon);
    Value variance = vector(4);
    if (variance.element == Element::Double)
        variance = variance + Number(variance, epsilon - rounded);
    return OnImages(use.inputs[0], [&](const Value& x) {
        const bool beginsWithChannels = x.Rank() != 0 && x.Dim(0) == channels;
        const Value image = beginsWithChannels ? x : Reshaped(x, {channels, Free});
        const Value result =
            image.Apply("BatchNormalization", {vector(1).tensor, vector(2).tensor, vector(3).tensor, variance.tensor},
                        {{"epsilon", rounded}}, image.dims);
        return beginsWithChannels ? result
                                  : result.Apply("Reshape", {use.builder.Add("Shape", {x.tensor})}, {}, x.dims);
    });
}

// Returns the offsets along the height and the width. If they are not given, the lowering finds them, and ends in a
// slice for each axis that is cropped.
Ints CropOffsets(const Use& use)
{
    if (use.inputs.size() == 2 && use.attributes.Contains(L"offset"))
        return DimsFrom(ListAttribute<size_t>(use, L"offset"));
    Executable executable;
    executable.request.outputs = {use.function.Output()};
    if (std::ranges::any_of(Dependencies(executable.request.outputs),
                            [](const Variable& x) { return x.IsPlaceholder() || !IsKnown(x.Shape()); }))
        Unexportable("within a block, or with free dimensions, it must be given its offsets");
    const Sizes sizes;
    compiler::Program program = Lowerer(executable, sizes, false).Run();
    ir::Expr slice{&program.graph, program.outputs.at(0)};
    Ints offsets(2);
    for (const size_t axis : {0, 1})
    {
        if (use.Shape(0)[axis] == use.Shape(1)[axis])
            continue;
        while (!slice.GetNode().As<ir::Splice>())
            slice = slice.Operand(0);
        offsets[1 - axis] = static_cast<int64_t>(slice.GetNode().As<ir::Splice>()->pieces.front().from.first);
        slice = slice.Operand(0);
    }
    return offsets;
}

Value TranslateCrop(const Use& use)
{
    Builder& builder = use.builder;
    const Value& referent = use.inputs[1];
    const Tensor begins = builder.Vector(CropOffsets(use));
    const Tensor ends = builder.Add("Add", {begins, SizesOf(referent, referent.Rank() - 2, referent.Rank())});
    return use.inputs[0].Apply("Slice", {begins, ends, builder.Vector({-2, -1})}, {}, use.dims);
}
} // namespace

Translations ImageTranslations()
{
    return {{L"Convolution", TranslateConvolution},
            {L"Pooling", TranslatePooling},
            {L"Unpooling", TranslateUnpooling},
            {L"ROIPooling", TranslateRoiPooling},
            {L"BatchNormalization", TranslateBatchNormalization},
            {L"Crop", TranslateCrop}};
}
} // namespace lockstep::onnx_export
