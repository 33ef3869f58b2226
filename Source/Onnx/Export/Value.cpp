#include "Onnx/Export/Value.h"

#include "Ops/Rules.h"

#include <algorithm>

namespace lockstep::onnx_export
{
namespace
{
Ints WithLead(const Value& x, Ints axes)
{
    for (int64_t& axis : axes)
        axis += x.LeadRank();
    return axes;
}

// In the shape that ONNX's Reshape takes, 0 keeps the size of the same axis, and -1 stands for what is left.
Ints KeptAxes(int64_t count)
{
    Ints zeros(static_cast<size_t>(count));
    return zeros;
}
} // namespace

Value Value::Apply(std::string op, Tensors more, Attributes attributes, Ints resultDims) const
{
    more.insert(more.begin(), tensor);
    return With(builder->Add(std::move(op), std::move(more), std::move(attributes)), std::move(resultDims));
}

Ints DimsFrom(const NDShape& shape)
{
    Ints dims;
    for (const size_t size : DimsOf(shape))
        dims.push_back(IsOpen(size) ? Free : static_cast<int64_t>(size));
    return dims;
}

NDShape ShapeFrom(const Ints& dims)
{
    ir::Dims sizes;
    for (const int64_t dim : dims)
        sizes.push_back(dim == Free ? NDShape::FreeDimension : static_cast<size_t>(dim));
    return ShapeOf(sizes);
}

Ints Chained(Ints first, const Ints& second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Ints AxesBetween(int64_t begin, int64_t end)
{
    Ints axes(static_cast<size_t>(end - begin));
    std::iota(axes.begin(), axes.end(), begin);
    return axes;
}

bool IsFixed(const Ints& dims)
{
    return std::ranges::count(dims, Free) == 0;
}

Value Number(const Value& like, double number)
{
    return {like.builder, like.builder->Scalar(like.element, number), like.element, {}, {}, Lead::None, number};
}

Value Filled(const Value& like, double number)
{
    Builder& builder = *like.builder;
    return like.With(builder.Add("Expand", {Number(like, number).tensor, builder.Add("Shape", {like.tensor})}),
                     like.dims);
}

Value Indices(Builder& builder, Tensor size, int64_t dim)
{
    const Tensor end = builder.Add("Squeeze", {size, builder.Vector({0})});
    const Tensor range =
        builder.Add("Range", {builder.Scalar(Element::Int64, 0), end, builder.Scalar(Element::Int64, 1)});
    return {&builder, range, Element::Int64, {dim}};
}

Tensor SizesOf(const Value& x, int64_t from, int64_t to)
{
    if (const Ints dims = x.Dims(from, to); IsFixed(dims))
        return x.builder->Vector(dims);
    return x.builder->Add("Shape", {x.tensor}, {{"start", x.LeadRank() + from}, {"end", x.LeadRank() + to}});
}

Value Cast(const Value& x, Element element)
{
    if (x.element == element)
        return x;
    Value cast = x.Apply("Cast", {}, {{"to", static_cast<int64_t>(element)}}, x.dims);
    cast.element = element;
    if (element == Element::Float || element == Element::Double)
        cast.number = x.number;
    return cast;
}

Value Reshaped(const Value& x, const Ints& dims)
{
    if (x.dims == dims)
        return x;
    Value reshaped = x.Apply("Reshape", {x.builder->Vector(Chained(KeptAxes(x.LeadRank()), dims))}, {}, dims);
    reshaped.number = x.number;
    return reshaped;
}

Value Replaced(const Value& x, int64_t from, int64_t to, const Ints& dims, Tensor sizes)
{
    const Ints all = Chained(Chained(x.Dims(0, from), dims), x.Dims(to, x.Rank()));
    const bool isInferable = std::ranges::count(dims, Free) <= 1;
    if (std::ranges::count(all, Free) <= 1 || (isInferable && all == x.dims))
        return Reshaped(x, all);
    Builder& builder = *x.builder;
    const Tensor shape = builder.Joined({builder.Vector(KeptAxes(x.LeadRank() + from)),
                                         isInferable ? builder.Vector(dims) : sizes, SizesOf(x, to, x.Rank())});
    return x.Apply("Reshape", {shape}, {}, all);
}

Value Merged(const Value& x, int64_t from, int64_t to)
{
    const Ints dims = x.Dims(from, to);
    const int64_t size =
        IsFixed(dims) ? std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies()) : Free;
    return Replaced(x, from, to, {size});
}

Value Unsqueezed(const Value& x, int64_t axis, int64_t count)
{
    if (count == 0)
        return x;
    Ints dims = x.dims;
    dims.insert(dims.begin() + axis, static_cast<size_t>(count), 1);
    return x.Apply("Unsqueeze", {x.builder->Vector(WithLead(x, AxesBetween(axis, axis + count)))}, {}, dims);
}

Value Squeezed(const Value& x, const Ints& axes)
{
    Ints dims;
    for (int64_t axis = 0; axis < x.Rank(); ++axis)
        if (std::ranges::count(axes, axis) == 0)
            dims.push_back(x.Dim(axis));
    return axes.empty() ? x : x.Apply("Squeeze", {x.builder->Vector(WithLead(x, axes))}, {}, dims);
}

Value WithRank(const Value& x, int64_t rank)
{
    return Unsqueezed(x, 0, std::max<int64_t>(rank - x.Rank(), 0));
}

Value Broadcast(const Value& x, const Ints& dims)
{
    Value ranked = WithRank(x, std::ssize(dims));
    Ints wanted = ranked.dims;
    std::transform(dims.rbegin(), dims.rend(), wanted.rbegin(), wanted.rbegin(),
                   [](int64_t dim, int64_t own) { return dim == Free || dim == 1 ? own : dim; });
    if (wanted == ranked.dims)
        return ranked;
    Ints sizes = wanted;
    std::ranges::replace(sizes, Free, 1);
    return ranked.Apply("Expand", {x.builder->Vector(sizes)}, {}, wanted);
}

Value Transposed(const Value& x, const Ints& order)
{
    if (std::ranges::is_sorted(order))
        return x;
    Ints dims;
    for (const int64_t axis : order)
        dims.push_back(x.Dim(axis));
    return x.Apply("Transpose", {}, {{"perm", Chained(AxesBetween(0, x.LeadRank()), WithLead(x, order))}}, dims);
}

Value Sliced(const Value& x, int64_t axis, int64_t begin, int64_t end, int64_t step, int64_t dim)
{
    Builder& builder = *x.builder;
    Ints dims = x.dims;
    dims.at(static_cast<size_t>(axis)) = dim;
    return x.Apply(
        "Slice",
        {builder.Vector({begin}), builder.Vector({end}), builder.Vector({x.LeadRank() + axis}), builder.Vector({step})},
        {}, dims);
}

Value Concatenated(const Values& parts, int64_t axis)
{
    const Value& first = parts.front();
    Tensors others;
    Ints dims = first.dims;
    int64_t& size = dims.at(static_cast<size_t>(axis));
    for (const Value& part : std::span(parts).subspan(1))
    {
        others.push_back(part.tensor);
        size = size == Free || part.Dim(axis) == Free ? Free : size + part.Dim(axis);
    }
    return others.empty() ? first : first.Apply("Concat", others, {{"axis", first.LeadRank() + axis}}, dims);
}
} // namespace lockstep::onnx_export
