// ONNX's reductions, softmaxes and products.
#include "Onnx/Import/Node.h"

#include <algorithm>
#include <cmath>

namespace lockstep::importer
{
namespace
{
Tensor Dropped(const Tensor& x, const Axes& axes)
{
    Dims dims;
    for (size_t axis = 0; axis < x.Rank(); ++axis)
        if (std::ranges::count(axes, axis) == 0)
            dims.push_back(x.dims[axis]);
    return x.WithDims(dims);
}

// `before` is applied to the elements, and `after` to the result.
Operator Reduction(const wchar_t* reduction, UnaryOperator before = nullptr, Tensor (*after)(const Tensor&) = nullptr)
{
    return Single([=](Node& node) {
        const Tensor& x = node[0];
        Axes axes = AxisIndices(node.Ints("axes", 1), x.Rank());
        if (node.Int("noop_with_empty_axes", 0) == 0 && axes.empty())
            axes = AxesFrom(0, x.Rank());
        Tensor result = Reduced(before ? Mapped(x, before) : x, axes, reduction);
        result = after ? after(result) : result;
        if (!IsFloating(x.type) &&
            (after || reduction == std::wstring_view(L"Mean") || reduction == std::wstring_view(L"LogSum")))
            ThrowInvalidArgument("it is supported only for floating-point numbers");
        return node.Int("keepdims", 1) != 0 ? result : Dropped(result, axes);
    });
}

Operator IndexReduction(const wchar_t* reduction)
{
    return Single([=](Node& node) {
        const Tensor& x = node[0];
        const size_t axis = AxisIndex(node.Int("axis", 0), x.Rank());
        const bool takesLast = node.Int("select_last_index", 0) != 0;
        const int64_t last = takesLast ? x.dims[axis].Fixed() - 1 : 0;
        Tensor index = Reduced(takesLast ? Sliced(x, axis, last, last + 1, -1) : x, {axis}, reduction);
        index = takesLast ? index.Scalar(static_cast<double>(last)) - index : index;
        index.type = onnx::TensorProto::INT64;
        return node.Int("keepdims", 1) != 0 ? index : Dropped(index, {axis});
    });
}

// Before opset 13, a softmax takes its axis together with all later ones.
Axes SoftmaxAxes(Node& node)
{
    const size_t rank = node[0].Rank();
    const size_t axis = AxisIndex(node.Int("axis", node.Opset() < 13 ? 1 : -1), rank);
    return AxesFrom(axis, node.Opset() < 13 ? rank : axis + 1);
}

Tensor SoftmaxOf(Node& node, bool takesLogarithm)
{
    Tensor x = node[0];
    const Axes axes = SoftmaxAxes(node);
    for (const size_t axis : axes)
        x = Masked(x, axis, -HUGE_VAL);
    if (const Dim& dim = x.dims[axes[0]]; axes.size() == 1 && dim != 1 && !dim.HasBatch() && !dim.HasPackedSteps())
    {
        const CNTK::Axis along = AxisOf(x.dims, axes[0]);
        return x.With(takesLogarithm ? CNTK::LogSoftmax(x.View(), along) : CNTK::Softmax(x.View(), along));
    }
    const Tensor shifted = x - Reduced(x, axes, L"Max");
    const Tensor powers = Mapped(shifted, CNTK::Exp);
    const Tensor sum = Reduced(powers, axes, L"Sum");
    return takesLogarithm ? shifted - Mapped(sum, CNTK::Log) : powers / sum;
}

Tensor ImportHardmax(Node& node)
{
    const Tensor& x = node[0];
    const Axes axes = SoftmaxAxes(node);
    const size_t axis = axes[0];
    const Dim line = Merged(Part(x.dims, axis, axes.back() + 1));
    const Tensor lines = x.WithDims(Part(x.dims, 0, axis) + Dims{line.Fixed()} + Part(x.dims, axes.back() + 1));
    const Tensor isFirst = Equal(Reduced(lines, {axis}, L"Argmax"), Along(Iota(*x.builder, line), axis, lines.Rank()));
    return Converted(isFirst, x.type).WithDims(x.dims);
}

Tensors ImportTopK(Node& node)
{
    const Tensor& x = node[0];
    const size_t axis = AxisIndex(node.Int("axis", -1), x.Rank());
    const int64_t k = node.Has(1) ? IntegerOf({node[1].Real()}) : node.Int("k");
    const double sign = node.Int("largest", 1) != 0 ? 1 : -1;
    node.Ignore({"sorted"});
    Dims dims = x.dims;
    dims[axis] = k;
    if (k > x.dims[axis].Fixed())
        ThrowInvalidArgument("k is {}, but the axis has only {} elements", k, x.dims[axis].Fixed());
    const Variables top = CNTK::TopK((x * sign).View(axis == 0), static_cast<size_t>(k), AxisOf(dims, axis))->Outputs();
    return {x.With(top[0], dims) * sign, {x.builder, onnx::TensorProto::INT64, dims, top[1]}};
}

// A running sum is a product with a triangle of ones.
Tensor ImportCumSum(Node& node)
{
    const Tensor& x = node[0];
    const size_t axis = AxisIndex(IntegerOf({node[1].Real()}), x.Rank());
    const Tensor place = Iota(*x.builder, x.dims[axis]);
    const Tensor distance = (place - Along(place, 0, 2)) * (node.Int("reverse", 0) != 0 ? -1 : 1);
    const Tensor triangle = Less(distance.Scalar(node.Int("exclusive", 0) != 0 ? 0 : -1), distance);
    const Tensor lines = Moved(x, axis, x.Rank());
    const Dims outer = Part(lines.dims, 0, x.Rank() - 1);
    const Tensor sums = MatrixProduct(lines.WithDims(outer + Dims{1, x.dims[axis]}), triangle);
    return Moved(sums.WithDims(Part(sums.dims, 0, outer.size()) + Dims{sums.dims.back()}), outer.size(), axis);
}

Tensor ImportGemm(Node& node)
{
    node.Ignore({"broadcast"});
    const Tensor& b = node[1];
    Tensor a = node[0];
    if (b.Rank() != 2 || a.Rank() == 0)
        ThrowInvalidArgument("it needs matrices, but has {} and {}", Describe(a.dims), Describe(b.dims));
    if (node.Int("transA", 0) != 0 && a.Rank() > 1)
        a = Moved(a, a.Rank() - 2, a.Rank());
    const Tensor product = node.Int("transB", 0) != 0 ? ProductWithTransposed(a, b) : MatrixProduct(a, b);
    const Tensor scaled = product * node.Real("alpha", 1);
    const double beta = node.Real("beta", 1);
    node.Ignore(2);
    return node.Has(2) && beta != 0 ? scaled + node[2] * beta : scaled;
}

// Gives `x`, whose axes have the letters `own`, an axis for each of the letters `all`.
Tensor WithLetters(const Tensor& x, const std::string& own, const std::string& all)
{
    if (own.size() != x.Rank() || std::set(own.begin(), own.end()).size() != own.size())
        ThrowInvalidArgument("each axis of {} needs a letter of its own", Describe(x.dims));
    Axes order;
    Dims dims;
    for (const char letter : all)
    {
        const size_t axis = own.find(letter);
        dims.push_back(axis == std::string::npos ? 1 : x.dims[axis]);
        if (axis != std::string::npos)
            order.push_back(axis);
    }
    return Transposed(x, order).WithDims(dims);
}

Tensor ImportEinsum(Node& node)
{
    std::string equation = node.Text("equation");
    std::erase(equation, ' ');
    const std::string inputs = equation.substr(0, equation.find("->"));
    std::string letters = inputs;
    std::erase(letters, ',');
    const auto isLetter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    const Tensors operands = node.AllInputs();
    if (equation.size() > 256 || !std::ranges::all_of(letters, isLetter) || operands.size() > 2 ||
        inputs.size() - letters.size() + 1 != operands.size())
        ThrowInvalidArgument("the equation {} must have letters alone, for one or two operands", Quoted(equation));

    // The letters of the result come first, and then those that are summed over.
    const std::set<char> distinct(letters.begin(), letters.end());
    std::string all = inputs == equation ? "" : equation.substr(inputs.size() + 2);
    for (const char letter : distinct)
        if (inputs == equation && std::ranges::count(letters, letter) == 1)
            all += letter;
    const size_t kept = all.size();
    for (const char letter : distinct)
        if (all.find(letter) == std::string::npos)
            all += letter;
    if (all.size() != distinct.size())
        ThrowInvalidArgument("the result in {} must have distinct letters of the operands", Quoted(equation));

    const size_t comma = inputs.find(',');
    Tensor terms = WithLetters(operands[0], inputs.substr(0, comma), all);
    if (operands.size() == 2)
        terms = terms * WithLetters(operands[1], inputs.substr(comma + 1), all);
    const Axes summed = AxesFrom(kept, all.size());
    return Dropped(Reduced(terms, summed, L"Sum"), summed);
}
} // namespace

Operators ReductionOperators()
{
    return {
        {"ArgMax", IndexReduction(L"Argmax")},
        {"ArgMin", IndexReduction(L"Argmin")},
        {"CumSum", Single(ImportCumSum)},
        {"Einsum", Single(ImportEinsum)},
        {"Gemm", Single(ImportGemm)},
        {"Hardmax", Single(ImportHardmax)},
        {"LogSoftmax", Single([](Node& n) { return SoftmaxOf(n, true); })},
        {"MatMul", Single([](Node& n) { return MatrixProduct(n[0], n[1]); })},
        {"ReduceL1", Reduction(L"Sum", CNTK::Abs)},
        {"ReduceL2", Reduction(L"Sum", CNTK::Square, [](const Tensor& x) { return Mapped(x, CNTK::Sqrt); })},
        {"ReduceLogSum", Reduction(L"Sum", nullptr, Logarithm)},
        {"ReduceLogSumExp", Reduction(L"LogSum")},
        {"ReduceMax", Reduction(L"Max")},
        {"ReduceMean", Reduction(L"Mean")},
        {"ReduceMin", Reduction(L"Min")},
        {"ReduceProd", Reduction(L"Prod")},
        {"ReduceSum", Reduction(L"Sum")},
        {"ReduceSumSquare", Reduction(L"Sum", CNTK::Square)},
        {"Softmax", Single([](Node& n) { return SoftmaxOf(n, false); })},
        {"TopK", ImportTopK},
    };
}
} // namespace lockstep::importer
