#include "Onnx/Import/Movement.h"

#include "Lockstep/TransformerOperators.h"

#include <algorithm>
#include <climits>
#include <numeric>

namespace lockstep::importer
{
namespace
{
Integers StridesOf(const Dims& dims)
{
    Integers strides(dims.size(), 1);
    for (size_t axis = dims.size(); axis-- > 1;)
        strides[axis - 1] = strides[axis] * dims[axis].Fixed();
    return strides;
}

// The index of each element of a strided view.
std::vector<size_t> Sources(const Dims& dims, const Integers& strides, int64_t first = 0)
{
    std::vector<size_t> sources(static_cast<size_t>(Count(dims)), static_cast<size_t>(first));
    size_t filled = 1;
    for (size_t axis = dims.size(); axis-- > 0 && !sources.empty();)
    {
        const size_t run = filled;
        for (const size_t end = run * static_cast<size_t>(dims[axis].Fixed()); filled < end; ++filled)
            sources[filled] = sources[filled - run] + static_cast<size_t>(strides[axis]);
    }
    return sources;
}

Tensor Rearranged(const Tensor& x, const Dims& dims, const std::vector<size_t>& sources)
{
    Numbers numbers(sources.size());
    std::ranges::transform(sources, numbers.begin(), [&](size_t source) { return x.known->numbers.at(source); });
    return x.builder->FromNumbers(x.type, dims, std::move(numbers));
}

Dims Replaced(Dims dims, size_t axis, const Dim& dim)
{
    dims.at(axis) = dim;
    return dims;
}

int Narrowed(int64_t index)
{
    if (index < -INT_MAX || index >= INT_MAX)
        ThrowInvalidArgument("the index {} is too large", index);
    return static_cast<int>(index);
}

const Symbol& StepsOf(const Dim& dim)
{
    const Symbol* steps = dim.Only(Symbol::Kind::Steps);
    if (!steps)
        ThrowInvalidArgument("it needs the steps as an axis of their own, but they are part of {}", Describe(dim));
    return *steps;
}

// Takes one element along an axis whose size the data decides.
Tensor SlicedFromUnknown(const Tensor& x, size_t axis, int index)
{
    const Dim& dim = x.dims[axis];
    const Dims dims = Replaced(x.dims, axis, 1);
    if (dim.Only(Symbol::Kind::Steps) && !dim.IsPadded())
        return x.With(CNTK::Sequence::Slice(x.WholeView(), index, index + 1), dims);
    if (!dim.Only(Symbol::Kind::Free))
        ThrowInvalidArgument("it takes a part of the dimension {}", Describe(dim));
    const CNTK::Axis along = AxisOf(x.dims, axis);
    const Variable part = CNTK::Slice(x.View(), {along}, {index}, {index + 1});
    return x.With(CNTK::Reshape(part, {1}, along, CNTK::Axis(along.StaticAxisIndex() + 1)), dims);
}

size_t PackedAxis(const Tensor& x)
{
    return static_cast<size_t>(std::ranges::find_if(x.dims, &Dim::HasPackedSteps) - x.dims.begin());
}

Tensor FoldedGather(const Tensor& x, size_t axis, const Integers& indices, const Dims& dims)
{
    const int64_t size = x.dims[axis].Fixed();
    const int64_t inner = Count(Part(x.dims, axis + 1));
    std::vector<size_t> sources(static_cast<size_t>(Count(dims)));
    for (size_t i = 0; i < sources.size(); ++i)
    {
        const size_t line = i / static_cast<size_t>(inner);
        const auto outer = static_cast<int64_t>(line / indices.size());
        sources[i] = static_cast<size_t>((outer * size + indices[line % indices.size()]) * inner) +
                     i % static_cast<size_t>(inner);
    }
    return Rearranged(x, dims, sources);
}

Tensor FoldedConcatenation(const Tensors& parts, size_t axis, const Dims& dims)
{
    Numbers numbers;
    const int64_t runs = Count(Part(dims, 0, axis));
    for (int64_t outer = 0; outer < runs; ++outer)
        for (const Tensor& part : parts)
        {
            const int64_t run = std::ssize(part.known->numbers) / runs;
            const auto first = part.known->numbers.begin() + outer * run;
            numbers.insert(numbers.end(), first, first + run);
        }
    return parts[0].builder->FromNumbers(parts[0].type, dims, std::move(numbers));
}

// A vector of ones for the static part of a dimension.
Tensor OnesFor(Builder& builder, const Dim& dim)
{
    if (dim.IsPadded())
    {
        const Tensor steps = Iota(builder, dim);
        return steps.With(CNTK::OnesLike(steps.View()));
    }
    if (dim.IsOpen())
        ThrowInvalidArgument("it repeats a tensor along a free dimension");
    return builder.Vector(onnx::TensorProto::FLOAT, dim.FixedPart(), [](int64_t) { return 1.0; });
}
} // namespace

Axes AxesFrom(size_t begin, size_t end)
{
    Axes axes(end - std::min(begin, end));
    std::iota(axes.begin(), axes.end(), begin);
    return axes;
}

std::vector<size_t> BroadcastSources(const Dims& dims, const Dims& frame)
{
    const Dims own = Dims(frame.size() - dims.size()) + dims;
    Integers strides = StridesOf(own);
    for (size_t axis = 0; axis < own.size(); ++axis)
        strides[axis] *= own[axis] == 1 ? 0 : 1;
    return Sources(frame, strides);
}

Tensor Reshaped(const Tensor& x, const Dims& dims)
{
    const Tensor result = x.WithDims(dims);
    return x.known || x.stored ? result : result.With(result.View());
}

Tensor Transposed(const Tensor& x, const Axes& order)
{
    if (!std::ranges::is_permutation(order, AxesFrom(0, x.Rank())))
        ThrowInvalidArgument("the permutation must name each axis of {} once", Describe(x.dims));
    Dims dims;
    Axes moving;
    for (const size_t axis : order)
    {
        dims.push_back(x.dims[axis]);
        if (x.dims[axis] != 1 && !x.dims[axis].IsDynamic())
            moving.push_back(axis);
    }
    if (std::ranges::is_sorted(moving))
        return x.WithDims(dims);
    if (x.known && IsFoldable(dims))
    {
        const Integers own = StridesOf(x.dims);
        Integers strides;
        std::ranges::transform(order, std::back_inserter(strides), [&](size_t axis) { return own[axis]; });
        return Rearranged(x, dims, Sources(dims, strides));
    }
    const bool dropsFirst = order[0] == 0 && x.dims[0] == 1;
    std::vector<CNTK::Axis> permutation;
    for (size_t i = order.size(); i-- > (dropsFirst ? 1 : 0);)
        if (!dims[i].IsDynamic())
            permutation.push_back(AxisOf(x.dims, order[i]));
    return x.With(CNTK::Transpose(x.View(!dropsFirst), permutation), dims);
}

Tensor Moved(const Tensor& x, size_t from, size_t to)
{
    Axes order = AxesFrom(0, x.Rank());
    std::erase(order, from);
    order.insert(order.begin() + static_cast<ptrdiff_t>(std::min(to, order.size())), from);
    return Transposed(x, order);
}

Tensor Sliced(const Tensor& x, size_t axis, int64_t first, int64_t count, int64_t step)
{
    const Dim& dim = x.dims.at(axis);
    if (!dim.IsFixed() && count == 1)
        return SlicedFromUnknown(x, axis, Narrowed(first));
    if (!dim.IsFixed())
        ThrowInvalidArgument("it takes a part of the dimension {}", Describe(dim));
    const Dims dims = Replaced(x.dims, axis, count);
    if (Count(dims) == 0)
        return x.builder->FromNumbers(x.type, dims, {});
    step = count == 1 ? 1 : step;
    const int64_t last = first + (count - 1) * step;
    if (std::min(first, last) < 0 || std::max(first, last) >= dim.Fixed())
        ThrowInvalidArgument("axis {} of {} has no elements {} to {}", axis, Describe(x.dims), first, last);
    if (dims == x.dims && step == 1)
        return x;
    if (x.known && IsFoldable(dims))
    {
        Integers strides = StridesOf(x.dims);
        const int64_t offset = first * strides[axis];
        strides[axis] *= step;
        return Rearranged(x, dims, Sources(dims, strides, offset));
    }
    return x.With(CNTK::Internal::Slice(x.View(), {AxisOf(x.dims, axis)}, {Narrowed(std::min(first, last))},
                                        {Narrowed(std::max(first, last) + 1)}, {Narrowed(step)}),
                  dims);
}

Tensor Picked(const Tensor& x, size_t axis, int64_t index)
{
    const Dim& dim = x.dims.at(axis);
    const Tensor part = Sliced(x, axis, index < 0 && dim.IsFixed() ? index + dim.Fixed() : index, 1);
    return part.WithDims(Part(x.dims, 0, axis) + Part(x.dims, axis + 1));
}

Tensor Gathered(const Tensor& x, size_t axis, const Tensor& indices)
{
    if (!x.dims.at(axis).IsFixed())
        ThrowInvalidArgument("it picks by index along the dimension {}", Describe(x.dims[axis]));
    if (const size_t steps = PackedAxis(x); steps < x.Rank() && PackedAxis(indices) < indices.Rank())
        return steps < axis ? Gathered(x, axis, Unpacked(indices, PackedAxis(indices)))
                            : Gathered(Unpacked(x, steps), axis, indices);
    const Dims dims = BroadcastDims({Part(x.dims, 0, axis) + indices.dims + Part(x.dims, axis + 1)});
    if (x.known && indices.known && IsFoldable(dims))
        return FoldedGather(x, axis, indices.Ints(), dims);

    const Tensor table = Moved(x, axis, 0);
    const Tensor picked = x.With(CNTK::GatherOp(indices.View(), table.View(true)), indices.dims + Part(table.dims, 1));
    const size_t rank = indices.Rank();
    Axes order = AxesFrom(0, dims.size());
    std::rotate(order.begin(), order.begin() + static_cast<ptrdiff_t>(rank),
                order.begin() + static_cast<ptrdiff_t>(rank + axis));
    return Transposed(picked, order);
}

Tensor Concatenated(Tensors parts, size_t axis)
{
    Tensor first = parts.at(0);
    std::erase_if(parts, [](const Tensor& part) { return Count(part.dims) == 0; });
    if (parts.size() <= 1)
        return parts.empty() ? first : parts[0];

    std::vector<Dims> others;
    int64_t size = 0;
    bool isFree = false;
    for (const Tensor& part : parts)
    {
        const Dim& dim = part.dims.at(axis);
        if (!dim.IsFixed() && !dim.Only(Symbol::Kind::Free))
            ThrowInvalidArgument("it joins tensors along the dimension {}", Describe(dim));
        others.push_back(Replaced(part.dims, axis, 1));
        isFree = isFree || dim.IsOpen();
        size = Dim(size + dim.FixedPart()).Fixed();
    }
    const Dims frame = BroadcastDims(others);
    const auto areEquallyWide = [](const Dim& a, const Dim& b) { return (a == 1) == (b == 1); };
    for (const Dims& dims : others)
        if (!std::ranges::equal(dims, frame, areEquallyWide))
            ThrowInvalidArgument("{} and {} differ on an axis other than {}", Describe(dims), Describe(frame), axis);
    const Dims dims = Replaced(frame, axis, isFree ? first.builder->NewFreeDim() : size);
    if (std::ranges::all_of(parts, [](const Tensor& part) { return part.known != nullptr; }) && IsFoldable(dims))
        return FoldedConcatenation(parts, axis, dims);

    std::vector<Variable> views;
    for (const Tensor& part : parts)
    {
        const Tensor aligned = Aligned(part, frame);
        views.push_back(aligned.View(ShapeWithin(aligned.dims, dims)));
    }
    return first.With(CNTK::Splice(views, AxisOf(dims, axis)), dims);
}

Tensor Expanded(const Tensor& x, const Dims& dims)
{
    const Dims frame = BroadcastDims({x.dims, dims});
    if (x.known && IsFoldable(frame))
        return Rearranged(x, frame, BroadcastSources(x.dims, frame));
    const Tensor aligned = Aligned(x.WithDims(Dims(frame.size() - x.Rank()) + x.dims), frame);
    Variable result = aligned.View(ShapeWithin(aligned.dims, frame));
    for (size_t axis = 0; axis < frame.size(); ++axis)
        if (aligned.dims[axis] == 1 && frame[axis] != 1 && !frame[axis].IsDynamic())
        {
            const Tensor ones = Along(OnesFor(*x.builder, frame[axis]), axis, frame.size());
            result = CNTK::ElementTimes(result, ones.View(ShapeWithin(ones.dims, frame)));
        }
    return x.With(result, frame);
}

Tensor Iota(Builder& builder, const Dim& dim, size_t limit)
{
    constexpr ElementType type = onnx::TensorProto::INT64;
    if (dim.IsFixed())
        return builder.Vector(type, dim.Fixed(), [](int64_t i) { return static_cast<double>(i); });
    const Symbol* steps = dim.Only(Symbol::Kind::Steps);
    if (!steps)
        ThrowInvalidArgument("it counts along the dimension {}", Describe(dim));
    const Tensor indices{&builder, type, {Dim(*steps)}, CNTK::Sequence::StepIndex(steps->input, limit)};
    return dim.IsPadded() ? Unpacked(indices, 0) : indices;
}

Tensor Along(const Tensor& vector, size_t axis, size_t rank)
{
    return vector.WithDims(Dims{Merged(vector.dims)} + Dims(rank - axis - 1));
}

Tensor Unpacked(const Tensor& x, size_t axis)
{
    const Dims dims = Dims{Dim(StepsOf(x.dims[axis]), true)} + Part(x.dims, 0, axis) + Part(x.dims, axis + 1);
    return Moved(x.With(CNTK::Sequence::Unpack(x.WholeView(), 0, true), dims), 0, axis);
}

Tensor Packed(const Tensor& x, size_t axis)
{
    const Symbol& steps = StepsOf(x.dims[axis]);
    return x.With(CNTK::ToSequenceLike(Moved(x, axis, 0).View(), steps.input), Replaced(x.dims, axis, Dim(steps)));
}

Tensor Aligned(Tensor x, const Dims& frame)
{
    const size_t axis = PackedAxis(x);
    if (axis == x.Rank())
        return x;
    const Dim& wanted = frame[axis + frame.size() - x.Rank()];
    if (wanted.IsPadded())
        return Unpacked(x, axis);
    if (wanted == x.dims[axis])
        return x;
    return x.With(CNTK::ReconcileEqualLengths(x.WholeView(), StepsOf(wanted).input), Replaced(x.dims, axis, wanted));
}
} // namespace lockstep::importer
