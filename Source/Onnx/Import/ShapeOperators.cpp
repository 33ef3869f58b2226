// ONNX's operators that make constants, and that read or change shapes.
#include "Onnx/Import/Node.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lockstep::importer
{
namespace
{
constexpr ElementType Int64 = onnx::TensorProto::INT64;

Numbers SizesOf(const Dims& dims)
{
    Numbers sizes;
    std::ranges::transform(dims, std::back_inserter(sizes), &Dim::Size);
    return sizes;
}

// The dimensions that a list of sizes stands for. Those that `like` has in the same places are taken from there,
// because a size does not tell the order of its factors.
Dims DimsFrom(const Tensor& shape, const Dims& like = {})
{
    const Numbers sizes = shape.Elements();
    Count(Dims(sizes.size()));
    Dims dims;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
    {
        const size_t fromEnd = sizes.size() - axis;
        const bool isSame = fromEnd <= like.size() && like[like.size() - fromEnd].Size() == sizes[axis];
        dims.push_back(isSame ? like[like.size() - fromEnd] : shape.builder->DimOf(sizes[axis]));
    }
    return dims;
}

Tensor ImportConstant(Node& node)
{
    using onnx::AttributeProto;
    Builder& builder = node.GetBuilder();
    if (const AttributeProto* value = node.Find("value", AttributeProto::TENSOR))
        return builder.FromStored(value->t(), value->t().name());
    if (const AttributeProto* value = node.Find("value_float", AttributeProto::FLOAT))
        return builder.FromNumbers(onnx::TensorProto::FLOAT, {}, {{value->f()}});
    if (const AttributeProto* value = node.Find("value_int", AttributeProto::INT))
        return builder.FromNumbers(Int64, {}, {{static_cast<double>(value->i())}});
    if (const AttributeProto* list = node.Find("value_floats", AttributeProto::FLOATS))
        return builder.Vector(onnx::TensorProto::FLOAT, list->floats_size(),
                              [&](int64_t i) { return list->floats(static_cast<int>(i)); });
    if (const AttributeProto* list = node.Find("value_ints", AttributeProto::INTS))
        return builder.Vector(Int64, list->ints_size(),
                              [&](int64_t i) { return static_cast<double>(list->ints(static_cast<int>(i))); });
    ThrowInvalidArgument("it needs a dense tensor of numbers as its value");
}

Tensor ImportConstantOfShape(Node& node)
{
    Builder& builder = node.GetBuilder();
    const onnx::AttributeProto* given = node.Find("value", onnx::AttributeProto::TENSOR);
    const Tensor value =
        given ? builder.FromStored(given->t(), "") : builder.FromNumbers(onnx::TensorProto::FLOAT, {}, {{0}});
    return Expanded(value.Scalar(value.Real()), DimsFrom(node[0]));
}

Tensor ImportRange(Node& node)
{
    node.Ignore({"stash_type"});
    const double start = node[0].Real();
    const double step = node[2].Real();
    const Numbers limit = node[1].Elements();
    if (limit.size() == 1 && limit[0].symbols != 0 && start == 0 && step == 1)
        return Converted(Iota(node.GetBuilder(), node.GetBuilder().DimOf(limit[0])), node[0].type);
    const int64_t count = std::max<int64_t>(IntegerOf({std::ceil((node[1].Real() - start) / step)}), 0);
    return node.GetBuilder().Vector(node[0].type, count,
                                    [&](int64_t i) { return start + static_cast<double>(i) * step; });
}

Tensor ImportShape(Node& node)
{
    const auto rank = static_cast<int64_t>(node[0].Rank());
    const auto place = [&](int64_t axis) {
        return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
    };
    const Numbers sizes = SizesOf(Part(node[0].dims, place(node.Int("start", 0)), place(node.Int("end", rank))));
    return node.GetBuilder().FromNumbers(Int64, {std::ssize(sizes)}, sizes);
}

Tensor ImportReshape(Node& node)
{
    const Tensor& x = node[0];
    Numbers sizes = node[1].Elements();
    if (node.Int("allowzero", 0) == 0)
        for (size_t axis = 0; axis < std::min(sizes.size(), x.Rank()); ++axis)
            if (sizes[axis] == Number{0})
                sizes[axis] = x.dims[axis].Size();
    return Reshaped(x, Regrouped(x.dims, sizes));
}

Tensor ImportFlatten(Node& node)
{
    const Tensor& x = node[0];
    const int64_t given = node.Int("axis", 1);
    const size_t axis = std::cmp_equal(given, x.Rank()) ? x.Rank() : AxisIndex(given, x.Rank());
    return Reshaped(x, Regrouped(x.dims, SizesOf({Merged(Part(x.dims, 0, axis)), Merged(Part(x.dims, axis))})));
}

Tensor ImportSqueeze(Node& node)
{
    const Tensor& x = node[0];
    const Axes axes = AxisIndices(node.Ints("axes", 1), x.Rank());
    Dims dims;
    for (size_t axis = 0; axis < x.Rank(); ++axis)
    {
        if (axes.empty() ? x.dims[axis] != 1 : std::ranges::count(axes, axis) == 0)
            dims.push_back(x.dims[axis]);
        else if (x.dims[axis] != 1)
            ThrowInvalidArgument("axis {} of {} must have the size 1", axis, Describe(x.dims));
    }
    return Reshaped(x, dims);
}

Tensor ImportUnsqueeze(Node& node)
{
    const Integers given = node.Ints("axes", 1);
    Dims dims = node[0].dims;
    Axes axes = AxisIndices(given, dims.size() + given.size());
    std::ranges::sort(axes);
    for (const size_t axis : axes)
        dims.emplace(dims.begin() + static_cast<ptrdiff_t>(axis));
    return Reshaped(node[0], dims);
}

Tensor ImportTranspose(Node& node)
{
    const Axes all = AxesFrom(0, node[0].Rank());
    const Axes order = AxisIndices(node.Ints("perm"), all.size());
    return Transposed(node[0], order.empty() ? Axes(all.rbegin(), all.rend()) : order);
}

Tensor ImportTile(Node& node)
{
    Tensor x = node[0];
    const Dims repeats = DimsFrom(node[1]);
    if (repeats.size() != x.Rank())
        ThrowInvalidArgument("it needs a number of repeats for each axis of {}", Describe(x.dims));
    for (size_t axis = 0; axis < x.Rank(); ++axis)
    {
        if (repeats[axis] == 1)
            continue;
        const Dims before = Part(x.dims, 0, axis);
        const Dims rest = Part(x.dims, axis);
        const Tensor copies = Expanded(x.WithDims(before + Dims{1} + rest), Dims{repeats[axis]} + Dims(rest.size()));
        Numbers sizes = SizesOf(x.dims);
        sizes[axis] = Merged({repeats[axis], rest[0]}).Size();
        x = copies.WithDims(Regrouped(copies.dims, sizes));
    }
    return x;
}

// The attributes and the dimensions of DepthToSpace and SpaceToDepth.
struct Blocks
{
    explicit Blocks(Node& node) : x(node[0]), side(node.Int("blocksize"))
    {
        const std::string mode = node.Text("mode", "DCR");
        if (x.Rank() != 4 || side < 1 || side > 1 << 16 || (mode != "DCR" && mode != "CRD"))
            ThrowInvalidArgument("it needs images, a positive block size, and the mode DCR or CRD");
        hasChannelsFirst = mode == "CRD";
    }

    int64_t Divided(size_t axis, int64_t divisor) const
    {
        if (x.dims[axis].Fixed() % divisor != 0)
            ThrowInvalidArgument("axis {} of {} must be a multiple of {}", axis, Describe(x.dims), divisor);
        return x.dims[axis].Fixed() / divisor;
    }

    Tensor x;
    int64_t side;
    bool hasChannelsFirst = false;
};

Tensor ImportDepthToSpace(Node& node)
{
    const Blocks blocks(node);
    const Dims& dims = blocks.x.dims;
    const Dim side = blocks.side;
    const Dim channels = blocks.Divided(1, blocks.side * blocks.side);
    const Dims depth = blocks.hasChannelsFirst ? Dims{channels, side, side} : Dims{side, side, channels};
    const Tensor parts = blocks.x.WithDims(Dims{dims[0]} + depth + Dims{dims[2].Fixed(), dims[3].Fixed()});
    return Transposed(parts, blocks.hasChannelsFirst ? Axes{0, 1, 4, 2, 5, 3} : Axes{0, 3, 4, 1, 5, 2})
        .WithDims({dims[0], channels, Merged({dims[2], side}), Merged({dims[3], side})});
}

Tensor ImportSpaceToDepth(Node& node)
{
    const Blocks blocks(node);
    const Dims& dims = blocks.x.dims;
    const Dim side = blocks.side;
    const Dim height = blocks.Divided(2, blocks.side);
    const Dim width = blocks.Divided(3, blocks.side);
    const Tensor parts = blocks.x.WithDims({dims[0], dims[1].Fixed(), height, side, width, side});
    return Transposed(parts, blocks.hasChannelsFirst ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4})
        .WithDims({dims[0], Merged({dims[1], side, side}), height, width});
}
} // namespace

Operators ShapeOperators()
{
    return {
        {"Concat", Single([](Node& n) { return Concatenated(n.AllInputs(), AxisIndex(n.Int("axis"), n[0].Rank())); })},
        {"Constant", Single(ImportConstant)},
        {"ConstantOfShape", Single(ImportConstantOfShape)},
        {"DepthToSpace", Single(ImportDepthToSpace)},
        {"Expand", Single([](Node& n) { return Expanded(n[0], DimsFrom(n[1], n[0].dims)); })},
        {"Flatten", Single(ImportFlatten)},
        {"Identity", Single([](Node& n) { return n[0]; })},
        {"Range", Single(ImportRange)},
        {"Reshape", Single(ImportReshape)},
        {"Shape", Single(ImportShape)},
        {"Size", Single([](Node& n) { return n.GetBuilder().FromNumbers(Int64, {}, {Merged(n[0].dims).Size()}); })},
        {"SpaceToDepth", Single(ImportSpaceToDepth)},
        {"Squeeze", Single(ImportSqueeze)},
        {"Tile", Single(ImportTile)},
        {"Transpose", Single(ImportTranspose)},
        {"Unsqueeze", Single(ImportUnsqueeze)},
    };
}
} // namespace lockstep::importer
