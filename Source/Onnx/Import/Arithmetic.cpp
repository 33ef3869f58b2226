#include "Onnx/Import/Arithmetic.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <utility>

namespace lockstep::importer
{
namespace
{
constexpr ElementType Boolean = onnx::TensorProto::BOOL;

std::optional<Tensor> Folded(const Tensors& operands, const Dims& dims, ElementType type, const Fold& fold)
{
    if (!fold || !IsFoldable(dims) || std::ranges::any_of(operands, [](const Tensor& x) { return !x.known; }))
        return std::nullopt;
    Tensor result = operands[0].builder->FromNumbers(type, dims, {});
    std::vector<std::vector<size_t>> sources;
    for (const Tensor& operand : operands)
        sources.push_back(BroadcastSources(operand.dims, dims));
    Numbers arguments(operands.size());
    for (size_t i = 0; i < sources[0].size(); ++i)
    {
        for (size_t k = 0; k < operands.size(); ++k)
            arguments[k] = operands[k].known->numbers[sources[k][i]];
        const std::optional<Number> number = fold(arguments);
        if (!number)
            return std::nullopt;
        const double value = type == onnx::TensorProto::FLOAT ? static_cast<float>(number->value) : number->value;
        result.known->numbers.push_back({value, value == 0 ? 0 : number->symbols});
    }
    return result;
}

NDShape WithoutLastOnes(NDShape shape)
{
    while (shape.Rank() != 0 && shape[shape.Rank() - 1] == 1)
        shape = shape.SubShape(0, shape.Rank() - 1);
    return shape;
}

// Leaves out a Reshape that broadcasting does not need, because it would hide formulas from Ops/Patterns.
Variable BroadcastView(const Tensor& operand, const Dims& frame)
{
    const Tensor x = Aligned(operand, frame);
    const NDShape shape = WithoutLastOnes(ShapeWithin(x.dims, frame));
    return !x.known && WithoutLastOnes(x.variable.Shape()) == shape ? x.variable : x.View(shape);
}

std::optional<Number> SumOf(const Number& a, const Number& b)
{
    if (a.symbols != b.symbols && a.value != 0 && b.value != 0)
        return std::nullopt;
    return Number{a.value + b.value, a.symbols | b.symbols};
}

std::optional<Number> QuotientOf(const Number& a, const Number& b, bool isWhole)
{
    if (isWhole && b.value == 0)
        ThrowInvalidArgument("it divides an integer by zero");
    const double exact = a.value / b.value;
    const bool isPlain = a.symbols == b.symbols;
    if ((b.symbols & ~a.symbols) != 0 || (isWhole && !isPlain && std::trunc(exact) != exact))
        return std::nullopt;
    return Number{isWhole ? std::trunc(exact) : exact, a.symbols & ~b.symbols};
}

// Whether the values alone decide how the numbers compare. A symbol is at least 1, and is below INT_MAX.
bool AreComparable(const Number& a, const Number& b)
{
    const auto exceeds = [](const Number& x, const Number& y) {
        return (y.symbols == 0 && x.value > 0 && x.value > y.value) ||
               (x.symbols == 0 && x.value >= INT_MAX && y.value == 1);
    };
    return a.symbols == b.symbols || exceeds(a, b) || exceeds(b, a);
}

Variable Truncated(const Variable& x)
{
    const Variable size = CNTK::Floor(CNTK::Abs(x));
    return CNTK::ElementSelect(CNTK::Less(x, CNTK::Constant::Scalar(0.0F)), CNTK::Negate(size), size);
}

// Division multiplies by a reciprocal, which may leave a whole quotient slightly too small. Adding a half prevents
// that.
FunctionPtr WholeQuotient(const Variable& a, const Variable& b)
{
    const Variable wide = CNTK::Cast(a, CNTK::DataType::Double);
    const Variable half = CNTK::ElementSelect(CNTK::Less(wide, CNTK::Constant::Scalar(0.0)),
                                              CNTK::Constant::Scalar(-0.5), CNTK::Constant::Scalar(0.5));
    const Variable quotient = CNTK::ElementDivide(CNTK::Plus(wide, half), CNTK::Cast(b, CNTK::DataType::Double));
    return CNTK::Cast(Truncated(quotient), a.GetDataType());
}

double NeutralOf(std::wstring_view reduction)
{
    if (reduction == L"Sum" || reduction == L"Prod")
        return reduction == L"Sum" ? 0 : 1;
    return reduction == L"Min" || reduction == L"Argmin" ? HUGE_VAL : -HUGE_VAL;
}

// Reduces the padding too.
Tensor ReducedAsItIs(const Tensor& x, const Axes& axes, const std::wstring& reduction)
{
    Dims dims = x.dims;
    Dims reduced;
    std::vector<CNTK::Axis> staticAxes;
    for (const size_t axis : axes)
    {
        reduced.push_back(std::exchange(dims[axis], 1));
        if (reduced.back() != 1 && !reduced.back().IsDynamic())
            staticAxes.push_back(AxisOf(x.dims, axis));
    }
    const Dim all = Merged(reduced);
    if (reduction.starts_with(L"Arg") && all == 1)
        return Expanded(x.Scalar(0), dims);
    if (reduction.starts_with(L"Arg") && (all.HasBatch() || all.HasPackedSteps()))
        ThrowInvalidArgument("it finds an index along the dimension {}", Describe(all));
    // The rest of the graph may count on the size that the file has fixed, as when it divides a sum by that.
    if (std::ranges::any_of(all.Factors(), [](const Factor& f) { return f.symbol && f.symbol->exported != 0; }))
        ThrowInvalidArgument("it reduces along a batch of a fixed size");

    using CNTK::Internal::ReduceElements;
    Variable result = all.HasBatch() || all.HasPackedSteps() ? x.WholeView() : x.View();
    if (!staticAxes.empty())
        result = staticAxes.size() == 1 ? ReduceElements(result, reduction, staticAxes[0])
                                        : ReduceElements(result, reduction, staticAxes);
    if (all.HasPackedSteps())
        result = ReduceElements(result, reduction, std::vector{CNTK::Axis::OperandSequenceAxis()}, false);
    if (all.HasBatch())
        result = ReduceElements(result, reduction, CNTK::Axis::DefaultBatchAxis());
    return x.With(result, dims);
}

// The product of a shape's sizes is a size too.
std::optional<Tensor> FoldedReduction(const Tensor& x, const Axes& axes, std::wstring_view reduction)
{
    const std::map<std::wstring_view, Tensor (*)(const Tensor&, const Tensor&)> steps{
        {L"Sum", operator+ }, {L"Prod", operator* }, {L"Max", Larger}, {L"Min", Smaller}};
    if (!x.known || x.Rank() != 1 || axes.size() != 1 || Count(x.dims) == 0 || Count(x.dims) > 64 ||
        !steps.contains(reduction))
        return std::nullopt;
    Tensor result = Sliced(x, 0, 0, 1);
    for (int64_t i = 1; i < Count(x.dims); ++i)
        result = steps.at(reduction)(result, Sliced(x, 0, i, 1));
    return result;
}

bool IsSharedMatrix(const Tensor& x)
{
    return x.Rank() == 2 && AreFixed(x.dims) && x.View(true).DynamicAxes().empty();
}

void RequireContraction(const Dim& a, const Dim& b)
{
    if ((a == 1) != (b == 1))
        ThrowInvalidArgument("the sizes {} and {} do not match", Describe(a), Describe(b));
    BroadcastDims({{a}, {b}});
}

bool HasStepsInMatrix(const Tensor& x)
{
    return std::ranges::any_of(Part(x.dims, x.Rank() - 2),
                               [](const Dim& dim) { return dim.Only(Symbol::Kind::Steps) != nullptr; });
}

Tensor WithPaddedMatrices(Tensor x)
{
    for (size_t axis = x.Rank() - 2; axis < x.Rank(); ++axis)
        if (x.dims[axis].HasPackedSteps())
            x = Unpacked(x, axis);
    return x;
}

// The compiler turns such a multiplication and sum into a matrix product.
Tensor SumOfProducts(const Tensor& a, const Tensor& b)
{
    const Tensor left = Masked(a, a.Rank() - 1, 0).WithDims(a.dims + Dims{1});
    const Tensor right =
        Masked(b, b.Rank() - 2, 0).WithDims(Part(b.dims, 0, b.Rank() - 2) + Dims{1} + Part(b.dims, b.Rank() - 2));
    const Tensor terms = left * right;
    const size_t inner = terms.Rank() - 2;
    return ReducedAsItIs(terms, {inner}, L"Sum").WithDims(Part(terms.dims, 0, inner) + Dims{terms.dims.back()});
}

// Attention between all steps of a sequence is one product for each sequence, rather than one for each step.
Tensor ProductOverSteps(const Tensor& a, const Tensor& b)
{
    Tensor product = SumOfProducts(WithPaddedMatrices(a), WithPaddedMatrices(b));
    const auto padded = std::ranges::find_if(product.dims, &Dim::IsPadded);
    if (padded == product.dims.end() || std::ranges::any_of(product.dims, &Dim::HasPackedSteps))
        return product;
    return Packed(product, static_cast<size_t>(padded - product.dims.begin()));
}
} // namespace

Fold Plain(double (*unary)(double))
{
    return
        [=](const Numbers& x) { return x[0].symbols == 0 ? std::optional(Number{unary(x[0].value)}) : std::nullopt; };
}

Fold Plain(double (*binary)(double, double))
{
    return [=](const Numbers& x) {
        return (x[0].symbols | x[1].symbols) == 0 ? std::optional(Number{binary(x[0].value, x[1].value)})
                                                  : std::nullopt;
    };
}

Tensor Mapped(const Tensors& operands, ElementType type, const std::function<FunctionPtr(const Variables&)>& build,
              const Fold& fold)
{
    std::vector<Dims> shapes;
    std::ranges::transform(operands, std::back_inserter(shapes), &Tensor::dims);
    const Dims dims = BroadcastDims(shapes);
    if (const std::optional<Tensor> folded = Folded(operands, dims, type, fold))
        return *folded;
    Variables views;
    std::ranges::transform(operands, std::back_inserter(views),
                           [&](const Tensor& x) { return BroadcastView(x, dims); });
    return {operands[0].builder, type, dims, build(views)};
}

Tensor Mapped(const Tensor& x, UnaryOperator op, const Fold& fold)
{
    return Mapped({x}, x.type, [&](const Variables& v) { return op(v[0], L""); }, fold);
}

Sign CertainSign(const Tensor& x)
{
    if (!x.known || Count(x.dims) != 1)
        return x.sign;
    const double value = x.known->numbers[0].value;
    return value > 0 ? Sign::Positive : value == 0 ? Sign::NotNegative : Sign::Any;
}

Tensor operator+(const Tensor& a, const Tensor& b)
{
    const Tensor sum = Mapped(
        {a, b}, a.type, [](const Variables& v) { return CNTK::Plus(v[0], v[1]); },
        [](const Numbers& x) { return SumOf(x[0], x[1]); });
    const auto [weaker, stronger] = std::minmax({CertainSign(a), CertainSign(b)});
    return sum.WithSign(weaker == Sign::Any ? weaker : stronger);
}

Tensor operator-(const Tensor& a, const Tensor& b)
{
    return Mapped(
        {a, b}, a.type, [](const Variables& v) { return CNTK::Minus(v[0], v[1]); },
        [](const Numbers& x) { return SumOf(x[0], {-x[1].value, x[1].symbols}); });
}

Tensor operator*(const Tensor& a, const Tensor& b)
{
    const auto fold = [](const Numbers& x) -> std::optional<Number> {
        if ((x[0].symbols & x[1].symbols) != 0)
            return std::nullopt;
        return Number{x[0].value * x[1].value, x[0].symbols | x[1].symbols};
    };
    const bool isSquare = !a.known && a.variable == b.variable && a.dims == b.dims;
    return Mapped(
               {a, b}, a.type, [](const Variables& v) { return CNTK::ElementTimes(v[0], v[1]); }, fold)
        .WithSign(isSquare ? Sign::NotNegative : Sign::Any);
}

Tensor operator/(const Tensor& a, const Tensor& b)
{
    const bool isWhole = !IsFloating(a.type);
    return Mapped(
        {a, b}, a.type,
        [&](const Variables& v) { return isWhole ? WholeQuotient(v[0], v[1]) : CNTK::ElementDivide(v[0], v[1]); },
        [&](const Numbers& x) { return QuotientOf(x[0], x[1], isWhole); });
}

Tensor operator+(const Tensor& a, double b)
{
    return b == 0 ? a : a + a.Scalar(b);
}

Tensor operator*(const Tensor& a, double b)
{
    return b == 1 ? a : a * a.Scalar(b);
}

Tensor Less(const Tensor& a, const Tensor& b)
{
    const auto fold = [](const Numbers& x) {
        const bool isAtLeast = x[1].symbols == 0 && x[0].value > 0 && x[0].value == x[1].value;
        return isAtLeast || AreComparable(x[0], x[1]) ? std::optional(Number{x[0].value < x[1].value ? 1.0 : 0.0})
                                                      : std::nullopt;
    };
    return Mapped({a, b}, Boolean, [](const Variables& v) { return CNTK::Less(v[0], v[1]); }, fold);
}

Tensor Equal(const Tensor& a, const Tensor& b)
{
    const auto fold = [](const Numbers& x) {
        return AreComparable(x[0], x[1]) ? std::optional(Number{x[0].value == x[1].value ? 1.0 : 0.0}) : std::nullopt;
    };
    return Mapped({a, b}, Boolean, [](const Variables& v) { return CNTK::Equal(v[0], v[1]); }, fold);
}

Tensor Not(const Tensor& x)
{
    return Equal(x, x.Scalar(0));
}

Tensor Selected(const Tensor& condition, const Tensor& a, const Tensor& b)
{
    return Mapped(
        {condition, a, b}, a.type, [](const Variables& v) { return CNTK::ElementSelect(v[0], v[1], v[2]); },
        [](const Numbers& x) { return x[0].value != 0 ? x[1] : x[2]; });
}

Tensor Larger(const Tensor& a, const Tensor& b)
{
    return Selected(Less(a, b), b, a);
}

Tensor Smaller(const Tensor& a, const Tensor& b)
{
    return Selected(Less(b, a), b, a);
}

Tensor Logarithm(const Tensor& x)
{
    const Tensor undefined = Selected(Not(x), x.Scalar(-HUGE_VAL), x.Scalar(NAN));
    return Selected(Less(x.Scalar(0), x), Mapped(x, CNTK::Log), undefined);
}

Tensor Converted(const Tensor& x, ElementType type)
{
    SizeOf(type);
    if (type == Boolean && x.type != Boolean)
        return Not(Not(x));
    if (IsFloating(x.type) && !IsFloating(type))
    {
        const auto fold = [](const Numbers& n) -> std::optional<Number> {
            const Number whole{std::trunc(n[0].value), n[0].symbols};
            return whole.symbols == 0 || whole == n[0] ? std::optional(whole) : std::nullopt;
        };
        return Mapped({x}, type, [](const Variables& v) { return FunctionPtr(Truncated(v[0])); }, fold);
    }
    if (!IsFloating(type) && SizeOf(type) < 4 && x.type != type && x.type != Boolean)
        ThrowInvalidArgument("a conversion between integers that may wrap around is not supported");
    if (type == onnx::TensorProto::FLOAT16 && x.type != type && !x.known)
        return {x.builder, type, x.dims, CNTK::Cast(CNTK::Cast(x.View(), CNTK::DataType::Float16), x.builder->Type())};
    Tensor result = x;
    result.type = type;
    return result;
}

Tensor FromStart(const Tensor& indices, int64_t size)
{
    if (!indices.known)
        return Selected(Less(indices, indices.Scalar(0)), indices + static_cast<double>(size), indices);
    Numbers numbers;
    for (const int64_t index : indices.Ints())
    {
        if (index < -size || index >= size)
            ThrowInvalidArgument("the index {} is out of range for the size {}", index, size);
        numbers.push_back({static_cast<double>(index < 0 ? index + size : index)});
    }
    return indices.builder->FromNumbers(indices.type, indices.dims, std::move(numbers));
}

Tensor Masked(const Tensor& x, size_t axis, double value)
{
    if (!x.dims[axis].IsPadded())
        return x;
    const Tensor ones = Expanded(x.Scalar(1), {Dim(*x.dims[axis].Factors()[0].symbol)});
    return Selected(Along(Unpacked(ones, 0), axis, x.Rank()), x, x.Scalar(value));
}

Tensor Reduced(Tensor x, const Axes& axes, std::wstring_view reduction)
{
    if (const std::optional<Tensor> folded = FoldedReduction(x, axes, reduction))
        return *folded;
    if (reduction == L"Mean" && std::ranges::any_of(axes, [&](size_t axis) { return x.dims[axis].IsPadded(); }))
        return Reduced(x, axes, L"Sum") / Reduced(Expanded(x.Scalar(1), x.dims), axes, L"Sum");
    for (const size_t axis : axes)
        x = Masked(x, axis, NeutralOf(reduction));
    const bool keepsSign = reduction == L"Sum" || reduction == L"Mean";
    return ReducedAsItIs(x, axes, std::wstring(reduction)).WithSign(keepsSign ? x.sign : Sign::Any);
}

Tensor MatrixProduct(const Tensor& a, const Tensor& b)
{
    if (a.Rank() == 0 || b.Rank() == 0)
        ThrowInvalidArgument("a matrix product cannot have a scalar operand");
    if (b.Rank() == 1)
    {
        const Tensor column = MatrixProduct(a, b.WithDims(b.dims + Dims{1}));
        return Picked(column, column.Rank() - 1, 0);
    }
    if (a.Rank() == 1)
    {
        const Tensor row = MatrixProduct(a.WithDims(Dims{1} + a.dims), b);
        return Picked(row, row.Rank() - 2, 0);
    }
    RequireContraction(a.dims.back(), b.dims[b.Rank() - 2]);
    if (IsSharedMatrix(b))
    {
        // A weight matrix that the file transposes is read where it lies.
        const Variable matrix = b.View(true);
        const FunctionPtr owner = matrix.Owner();
        const bool isTurned = owner && owner->OpName() == L"TransposeAxes" && b.dims[0] != 1 && b.dims[1] != 1;
        return a.With(isTurned ? CNTK::TransposeTimes(owner->Inputs()[0], a.View()) : CNTK::Times(matrix, a.View()),
                      Part(a.dims, 0, a.Rank() - 1) + Dims{b.dims[1]});
    }
    if (HasStepsInMatrix(a) && HasStepsInMatrix(b))
        return ProductOverSteps(a, b);

    const Dims matrices = Part(a.dims, a.Rank() - 2) + Part(b.dims, b.Rank() - 2);
    const Dims dims = BroadcastDims({Part(a.dims, 0, a.Rank() - 2), Part(b.dims, 0, b.Rank() - 2)}) +
                      Dims{matrices.front(), matrices.back()};
    if (!AreFixed(matrices) || std::ranges::any_of(dims, &Dim::IsOpen))
        return SumOfProducts(a, b);
    const auto view = [&](const Tensor& x) {
        return Aligned(x, dims).View(ShapeWithin(x.dims, dims, dims.size() == 2));
    };
    return a.With(CNTK::Internal::MatMul(view(a), view(b)), dims);
}

Tensor ProductWithTransposed(const Tensor& a, const Tensor& matrix)
{
    if (a.Rank() < 2 || !IsSharedMatrix(matrix))
        return MatrixProduct(a, Transposed(matrix, {1, 0}));
    RequireContraction(a.dims.back(), matrix.dims[1]);
    return a.With(CNTK::TransposeTimes(matrix.View(true), a.View()),
                  Part(a.dims, 0, a.Rank() - 1) + Dims{matrix.dims[0]});
}
} // namespace lockstep::importer
