// ONNX's operators that pick or pad by position.
#include "Base/Arithmetic.h"
#include "Onnx/Import/Node.h"

#include <algorithm>
#include <climits>
#include <numeric>

namespace lockstep::importer
{
namespace
{
// Opsets before 10 give the bounds of a slice as attributes.
Numbers BoundsOf(Node& node, const char* name, size_t input)
{
    if (node.Has(input))
        return node[input].Elements();
    Numbers bounds;
    for (const int64_t bound : node.Ints(name))
        bounds.push_back({static_cast<double>(bound)});
    return bounds;
}

Tensor SliceOfFixed(const Tensor& x, size_t axis, int64_t start, int64_t end, int64_t step)
{
    const int64_t size = x.dims[axis].Fixed();
    const auto clamped = [&](int64_t index, int64_t least) {
        return std::min(std::max(index < 0 ? index + size : index, least), step > 0 ? size : size - 1);
    };
    const int64_t first = clamped(start, 0);
    const int64_t span = step > 0 ? clamped(end, 0) - first : first - clamped(end, -1);
    return Sliced(x, axis, first, span <= 0 ? 0 : (span - 1) / std::abs(step) + 1, step);
}

Tensor SliceOfUnknown(const Tensor& x, size_t axis, int64_t start, int64_t end, int64_t step)
{
    const bool reachesEnd = end >= INT_MAX;
    if (step == 1 && start == 0 && reachesEnd)
        return x;
    if (step == 1 && (start == -1 ? reachesEnd : end == start + 1))
        return Sliced(x, axis, start, 1);
    if (!x.dims[axis].Only(Symbol::Kind::Free) || step < 1 || step >= INT_MAX || std::abs(start) >= INT_MAX ||
        (!reachesEnd && (end >= 0 || end <= -INT_MAX)))
        ThrowInvalidArgument("it takes a part of the dimension {}", Describe(x.dims[axis]));
    Dims dims = x.dims;
    dims[axis] = x.builder->NewFreeDim();
    return x.With(CNTK::Internal::Slice(x.View(), {AxisOf(x.dims, axis)}, {static_cast<int>(start)},
                                        {reachesEnd ? 0 : static_cast<int>(end)}, {static_cast<int>(step)}),
                  dims);
}

Tensor SliceAlong(const Tensor& x, size_t axis, const Number& start, Number end, int64_t step)
{
    const Dim& dim = x.dims[axis];
    if (step == 0)
        ThrowInvalidArgument("a step cannot be 0");
    if (!dim.IsFixed())
        return SliceOfUnknown(x, axis, IntegerOf(start), end == dim.Size() ? INT_MAX : IntegerOf(end), step);
    // Tables of positions and causal masks are cut to the length of the sequence.
    if (end.symbols != 0 && start == Number{0} && step == 1)
        return Gathered(x, axis, Iota(*x.builder, x.builder->DimOf(end), static_cast<size_t>(dim.Fixed())));
    return SliceOfFixed(x, axis, IntegerOf(start), IntegerOf(end), step);
}

Tensor ImportSlice(Node& node)
{
    Tensor x = node[0];
    const Numbers starts = BoundsOf(node, "starts", 1);
    const Numbers ends = BoundsOf(node, "ends", 2);
    const Integers given = node.Ints("axes", 3);
    const Axes axes = given.empty() ? AxesFrom(0, std::min(starts.size(), x.Rank())) : AxisIndices(given, x.Rank());
    const Integers steps = node.Has(4) ? node[4].Ints() : Integers(axes.size(), 1);
    if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size())
        ThrowInvalidArgument("each axis needs one start, one end and one step");
    for (size_t i = 0; i < axes.size(); ++i)
        x = SliceAlong(x, axes[i], starts[i], ends[i], steps[i]);
    return x;
}

Tensors ImportSplit(Node& node)
{
    const Tensor& x = node[0];
    const size_t axis = AxisIndex(node.Int("axis", 0), x.Rank());
    const int64_t size = x.dims[axis].Fixed();
    const size_t count = node.OutputCount();
    node.Require("num_outputs", static_cast<int64_t>(count));
    Integers sizes = node.Ints("split", 1);
    for (size_t part = 0, parts = sizes.empty() ? count : 0; part < parts; ++part)
        sizes.push_back(static_cast<int64_t>(PartOf(static_cast<size_t>(size), part, parts).Size()));
    if (sizes.size() != count || std::accumulate(sizes.begin(), sizes.end(), 0.0) != static_cast<double>(size))
        ThrowInvalidArgument("it needs a size for each output, and they must add up to {}", size);
    Tensors parts;
    int64_t first = 0;
    for (const int64_t length : sizes)
    {
        parts.push_back(Sliced(x, axis, first, length));
        first += length;
    }
    return parts;
}

Tensor ImportGather(Node& node)
{
    const Tensor& x = node[0];
    const Tensor& indices = node[1];
    const size_t axis = AxisIndex(node.Int("axis", 0), x.Rank());
    if (indices.known && Count(indices.dims) == 1 && indices.known->numbers[0].symbols == 0)
        return Picked(x, axis, indices.Ints()[0])
            .WithDims(Part(x.dims, 0, axis) + indices.dims + Part(x.dims, axis + 1));
    if (!x.dims[axis].IsFixed())
        ThrowInvalidArgument("it picks by index along the dimension {}", Describe(x.dims[axis]));
    return Gathered(x, axis, FromStart(indices, x.dims[axis].Fixed()));
}

void RequireCountable(int64_t places)
{
    if (places > 1 << 24)
        ThrowInvalidArgument("it picks among more than 2^24 places, which a float cannot count");
}

// Each sample picks from its own elements, by their places in memory.
Tensor ImportGatherElements(Node& node)
{
    const Tensor& x = node[0];
    const Tensor& indices = node[1];
    const size_t along = AxisIndex(node.Int("axis", 0), x.Rank());
    if (indices.Rank() != x.Rank())
        ThrowInvalidArgument("{} and its indices {} must have equally many axes", Describe(x.dims),
                             Describe(indices.dims));
    RequireCountable(Count(x.dims));
    Tensor place = indices.Scalar(0);
    for (size_t axis = 0; axis < x.Rank(); ++axis)
    {
        const Dim& dim = x.dims[axis];
        if (axis != along && dim.IsDynamic() && dim == indices.dims[axis])
            continue;
        if (axis != along && indices.dims[axis].Fixed() > dim.Fixed())
            ThrowInvalidArgument("the indices {} are larger than {}", Describe(indices.dims), Describe(x.dims));
        const Tensor index = axis == along ? FromStart(indices, dim.Fixed())
                                           : Along(Iota(*x.builder, indices.dims[axis]), axis, x.Rank());
        place = place * static_cast<double>(dim.Fixed()) + index;
    }
    return x.With(CNTK::GatherOp(place.View(), x.View(ShapeOf({Count(x.dims)}, true))), indices.dims);
}

Tensor ImportGatherNd(Node& node)
{
    node.Require("batch_dims", 0);
    const Tensor& x = node[0];
    const Tensor& indices = node[1];
    const size_t last = AxisIndex(-1, indices.Rank());
    const size_t count = AxisIndex(indices.dims[last].Fixed() - 1, x.Rank()) + 1;
    const Dim table = Merged(Part(x.dims, 0, count));
    RequireCountable(table.Fixed());
    Tensor place = indices.Scalar(0);
    for (size_t axis = 0; axis < count; ++axis)
    {
        const int64_t size = x.dims[axis].Fixed();
        place = place * static_cast<double>(size) + FromStart(Picked(indices, last, static_cast<int64_t>(axis)), size);
    }
    return Gathered(x.WithDims(Dims{table} + Part(x.dims, count)), 0, place);
}

Tensor PaddedAlong(const Tensor& x, size_t axis, int64_t before, int64_t after, const std::string& mode, double value)
{
    const Dim& dim = x.dims[axis];
    if ((!dim.IsFixed() && !dim.Only(Symbol::Kind::Free)) || dim == 0)
        ThrowInvalidArgument("it pads the dimension {}", Describe(dim));
    Dims dims = x.dims;
    dims[axis] = dim.IsFixed() ? Dim(dim.Fixed() + Dim(before).Fixed() + Dim(after).Fixed()) : x.builder->NewFreeDim();
    if (mode == "edge" || mode == "wrap")
    {
        const int64_t size = dim.Fixed();
        return Gathered(x, axis, x.builder->Vector(onnx::TensorProto::INT64, dims[axis].Fixed(), [&](int64_t i) {
            return static_cast<double>(mode == "edge" ? std::clamp<int64_t>(i - before, 0, size - 1)
                                                      : ((i - before) % size + size) % size);
        }));
    }
    if (mode != "constant" && mode != "reflect")
        ThrowInvalidArgument("there is no mode {}", Quoted(mode));
    const Variable view = x.View(axis == 0);
    std::vector<size_t> head(view.Shape().Rank());
    std::vector<size_t> foot = head;
    const auto place = static_cast<size_t>(AxisOf(x.dims, axis).StaticAxisIndex());
    head[place] = static_cast<size_t>(before);
    foot[place] = static_cast<size_t>(after);
    using enum CNTK::PaddingMode;
    return x.With(CNTK::Pad(view, mode == "constant" ? CONSTANTPAD : REFLECTPAD, head, foot, value), dims);
}

Tensor ImportPad(Node& node)
{
    Tensor x = node[0];
    const std::string mode = node.Text("mode", "constant");
    const Integers pads = node.Ints("pads", 1);
    const double value = node.Has(2) ? node[2].Real() : node.Real("value", 0);
    const Axes axes = node.Has(3) ? AxisIndices(node[3].Ints(), x.Rank()) : AxesFrom(0, x.Rank());
    if (pads.size() != 2 * axes.size())
        ThrowInvalidArgument("it needs two amounts for each axis");
    for (size_t i = 0; i < axes.size(); ++i)
    {
        const int64_t before = pads[i];
        const int64_t after = pads[i + axes.size()];
        if (before < 0 || after < 0)
            x = SliceAlong(x, axes[i], {static_cast<double>(std::max<int64_t>(-before, 0))},
                           {after < 0 ? static_cast<double>(after) : 0x1p62}, 1);
        if (before > 0 || after > 0)
            x = PaddedAlong(x, axes[i], std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), mode, value);
    }
    return x;
}

Tensor ImportTrilu(Node& node)
{
    const Tensor& x = node[0];
    const size_t rows = AxisIndex(-2, x.Rank());
    const Tensor row = Along(Iota(*x.builder, x.dims[rows]), 0, 2);
    const Tensor diagonal = Iota(*x.builder, x.dims.back()) - row;
    const Tensor k = node.Has(1) ? node[1] : row.Scalar(0);
    return Selected(node.Int("upper", 1) != 0 ? Less(diagonal, k) : Less(k, diagonal), x.Scalar(0), x);
}

Tensor ImportOneHot(Node& node)
{
    const Tensor& indices = node[0];
    const size_t axis = AxisIndex(node.Int("axis", -1), indices.Rank() + 1);
    const int64_t depth = IntegerOf({node[1].Real()});
    Tensor whole = Converted(indices, onnx::TensorProto::INT64);
    if (node.Opset() >= 11)
        whole = Selected(Less(whole, whole.Scalar(0)), whole + static_cast<double>(depth), whole);
    const Tensor isHot = Equal(whole.WithDims(Part(whole.dims, 0, axis) + Dims{1} + Part(whole.dims, axis)),
                               Along(Iota(*indices.builder, depth), axis, indices.Rank() + 1));
    const Tensor values = node[2].WithDims(Regrouped(node[2].dims, {{2}}));
    const Tensor on = Picked(values, 0, 1);
    return Selected(isHot, on, Picked(values, 0, 0));
}
} // namespace

Operators IndexOperators()
{
    return {
        {"Gather", Single(ImportGather)},
        {"GatherElements", Single(ImportGatherElements)},
        {"GatherND", Single(ImportGatherNd)},
        {"OneHot", Single(ImportOneHot)},
        {"Pad", Single(ImportPad)},
        {"Slice", Single(ImportSlice)},
        {"Split", ImportSplit},
        {"Trilu", Single(ImportTrilu)},
    };
}
} // namespace lockstep::importer
