#include "Onnx/Import/Tensor.h"

#include <algorithm>
#include <cmath>

namespace lockstep::importer
{
namespace
{
// The places of the free dimensions, between a -1 and the rank.
std::vector<int> BoundsOfFixedRuns(const NDShape& shape)
{
    std::vector<int> bounds{-1};
    for (size_t axis = 0; axis <= shape.Rank(); ++axis)
        if (axis == shape.Rank() || shape[axis] == NDShape::FreeDimension)
            bounds.push_back(static_cast<int>(axis));
    return bounds;
}

Numbers NumbersOf(Storage& storage, const onnx::TensorProto& stored)
{
    SizeOf(stored.data_type());
    if (Count(DimsOf(stored)) == 0)
        return {};
    const CNTK::NDArrayViewPtr view = storage.Read(stored, CNTK::DataType::Double);
    Numbers numbers(view->Shape().TotalSize());
    const auto* values = view->DataBuffer<double>();
    for (size_t i = 0; i < numbers.size(); ++i)
        numbers[i].value = values[i];
    return numbers;
}

double PlainValue(const Number& number)
{
    if (number.symbols != 0)
        ThrowInvalidArgument("it needs a fixed number, but gets one that follows from a free dimension");
    return number.value;
}
} // namespace

int64_t IntegerOf(const Number& number)
{
    if (std::isnan(number.value))
        ThrowInvalidArgument("it needs an integer, but gets NaN");
    return static_cast<int64_t>(std::clamp(PlainValue(number), -0x1p62, 0x1p62));
}

bool IsFoldable(const Dims& dims)
{
    return AreFixed(dims) && Count(dims) <= 4096;
}

Variable Shaped(const Variable& variable, const NDShape& shape)
{
    const NDShape& own = variable.Shape();
    if (own == shape)
        return variable;
    const std::vector<int> from = BoundsOfFixedRuns(own);
    const std::vector<int> to = BoundsOfFixedRuns(shape);
    if (to.size() <= 3 || to.size() != from.size())
        return CNTK::Reshape(variable, shape);

    // One Reshape can work out only one free dimension, so the runs between them are reshaped one by one.
    const auto run = [](const NDShape& whole, const std::vector<int>& bounds, size_t i) {
        const int begin = bounds[i - 1] + 1;
        return whole.SubShape(static_cast<size_t>(begin), static_cast<size_t>(bounds[i]));
    };
    Variable result = variable;
    for (size_t i = from.size() - 1; i > 0; --i)
        if (run(own, from, i) != run(shape, to, i))
            result = CNTK::Reshape(result, run(shape, to, i), CNTK::Axis(from[i - 1] + 1), CNTK::Axis(from[i]));
    return result;
}

Tensor Tensor::WithDims(Dims newDims) const
{
    Count(newDims);
    return {builder, type, std::move(newDims), variable, known, stored, sign};
}

Tensor Tensor::WithSign(Sign newSign) const
{
    return {builder, type, dims, variable, known, stored, newSign};
}

Tensor Tensor::With(const Variable& newVariable, Dims newDims) const
{
    Count(newDims);
    return {builder, type, std::move(newDims), newVariable};
}

Tensor Tensor::Scalar(double value) const
{
    return builder->FromNumbers(type, {}, {{value}});
}

Variable Tensor::View(const NDShape& shape) const
{
    return Shaped(known ? builder->VariableOf(*known, shape) : variable, shape);
}

Variable Tensor::WholeView(bool keepsFirst) const
{
    Variable view = View(keepsFirst);
    const Dim all = Merged(dims);
    for (const Factor& factor : all.Factors())
        if (factor.symbol && factor.symbol->kind == Symbol::Kind::Steps && !factor.isPadded && !view.HasSequenceAxis())
            view = CNTK::ReconcileDynamicAxes(view, factor.symbol->input);
    if (all.HasBatch() && !view.HasBatchAxis() && builder->batchInput)
        view = CNTK::ReconcileDynamicAxes(view, *builder->batchInput);
    return view;
}

Numbers Tensor::Elements() const
{
    if (stored)
        return NumbersOf(builder->GetStorage(), *stored);
    if (!known)
        ThrowInvalidArgument("an operand {} is computed from the inputs, but must be a constant or follow from shapes",
                             Describe(dims));
    builder->GetStorage().Spend(Count(dims));
    return known->numbers;
}

std::vector<double> Tensor::Reals() const
{
    std::vector<double> values;
    std::ranges::transform(Elements(), std::back_inserter(values), PlainValue);
    return values;
}

Integers Tensor::Ints() const
{
    Integers values;
    std::ranges::transform(Elements(), std::back_inserter(values), IntegerOf);
    return values;
}

double Tensor::Real() const
{
    if (Count(dims) != 1)
        ThrowInvalidArgument("an operand {} must be a single number", Describe(dims));
    return Reals().front();
}

const Symbol& Builder::NewSymbol(Symbol::Kind kind, const Variable& input, int64_t exported)
{
    const uint64_t bit = m_symbols.size() < 64 ? uint64_t{1} << m_symbols.size() : 0;
    return m_symbols.emplace_back(Symbol{kind, bit, exported, input});
}

Dim Builder::DimOf(const Number& size) const
{
    Dim dim;
    for (size_t i = 0; i < std::min<size_t>(m_symbols.size(), 64); ++i)
        if ((size.symbols & m_symbols[i].bit) != 0)
            dim.Append({1, &m_symbols[i]});
    dim.Append({IntegerOf({size.value})});
    return dim;
}

Tensor Builder::FromNumbers(ElementType type, Dims dims, Numbers numbers)
{
    m_storage.Spend(Count(dims));
    return {this, type, std::move(dims), {}, std::make_shared<Known>(Known{std::move(numbers)})};
}

Tensor Builder::FromStored(const onnx::TensorProto& stored, std::string_view name)
{
    // Frozen weights and masks are copied whole, which takes far less time and memory than a Number for each element.
    const ElementType type = stored.data_type();
    if ((IsFloating(type) || type == onnx::TensorProto::BOOL) && !IsFoldable(DimsOf(stored)))
    {
        const CNTK::Constant whole(OnDevice(m_storage.Read(stored, m_type)), NameOf(name));
        return {this, type, DimsOf(stored), whole, nullptr, &stored};
    }
    return {this, type, DimsOf(stored), {}, std::make_shared<Known>(Known{NumbersOf(m_storage, stored), NameOf(name)})};
}

Tensor Builder::Vector(ElementType type, int64_t size, const std::function<double(int64_t)>& element)
{
    Tensor vector = FromNumbers(type, {size}, {});
    vector.known->numbers.reserve(static_cast<size_t>(size));
    for (int64_t i = 0; i < size; ++i)
        vector.known->numbers.push_back({element(i)});
    return vector;
}

// The number of steps is that of each sequence, so a result does not depend on the other sequences of the minibatch.
Variable Builder::VariableOf(const Number& number) const
{
    Variable result = CNTK::Constant::Scalar(m_type, number.value, m_device);
    const Dim symbols = DimOf({1, number.symbols});
    for (const Factor& factor : symbols.Factors())
    {
        if (factor.symbol->kind != Symbol::Kind::Steps)
            ThrowInvalidArgument("it computes with the size of the {} dimension", Describe(Dim(*factor.symbol)));
        result = CNTK::Sequence::ReduceSum(CNTK::ReconcileDynamicAxes(result, factor.symbol->input));
    }
    return result;
}

Variable Builder::VariableOf(Known& known, const NDShape& shape) const
{
    if (known.variable)
        return *known.variable;
    const Numbers& numbers = known.numbers;
    if (numbers.size() == 1 && (known.name.empty() || numbers[0].symbols != 0))
        return known.variable.emplace(VariableOf(numbers[0]));
    if (std::ranges::any_of(numbers, [](const Number& number) { return number.symbols != 0; }))
    {
        m_storage.Spend(static_cast<int64_t>(numbers.size()) * 1024);
        std::vector<Variable> parts;
        std::ranges::transform(numbers, std::back_inserter(parts), [&](const Number& n) { return VariableOf(n); });
        return known.variable.emplace(CNTK::Splice(parts, CNTK::Axis(0)));
    }
    const auto view = std::make_shared<CNTK::NDArrayView>(m_type, shape, CNTK::DeviceDescriptor::CPUDevice());
    if (m_type == CNTK::DataType::Float)
        std::ranges::transform(numbers, view->WritableDataBuffer<float>(),
                               [](const Number& number) { return static_cast<float>(number.value); });
    else
        std::ranges::transform(numbers, view->WritableDataBuffer<double>(), &Number::value);
    return known.variable.emplace(CNTK::Constant(OnDevice(view), known.name));
}

CNTK::NDArrayViewPtr Builder::OnDevice(const CNTK::NDArrayViewPtr& view) const
{
    return view->Device() == m_device ? view : view->DeepClone(m_device);
}
} // namespace lockstep::importer
