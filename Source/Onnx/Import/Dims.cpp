#include "Onnx/Import/Dims.h"

#include "Base/Errors.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

namespace lockstep::importer
{
namespace
{
constexpr int64_t MostElements = int64_t{1} << 48;
constexpr size_t MostAxes = 64;

int64_t CheckedProduct(int64_t a, int64_t b)
{
    if (a < 0 || b < 0 || (b != 0 && a > MostElements / b))
        ThrowInvalidArgument("a tensor would have a negative size, or more than 2^48 elements");
    return a * b;
}

bool HasKind(const Factor& factor, Symbol::Kind kind)
{
    return factor.symbol && factor.symbol->kind == kind;
}

// Whether the factor must be matched as a symbol. A batch size that the file has fixed is matched as a number.
bool IsUnknown(const Factor& factor)
{
    return factor.symbol && factor.symbol->exported == 0;
}

Dim BroadcastDim(const Dim& a, const Dim& b)
{
    using enum Symbol::Kind;
    if (a == b || b == 1)
        return a;
    if (a == 1)
        return b;
    if (a.Only(Steps) && b.Only(Steps))
        return b.IsPadded() ? b : a;
    const auto isStatic = [](const Dim& dim) { return !dim.HasBatch() && !dim.HasPackedSteps() && !dim.IsPadded(); };
    if (!isStatic(a) || !isStatic(b) || (a.IsFixed() && b.IsFixed()))
        ThrowInvalidArgument("the sizes {} and {} do not match", Describe(a), Describe(b));
    return b.IsFixed() ? b : a;
}

// Replaces the -1 among `sizes` by what the others leave of `factors`.
void InferSize(const std::deque<Factor>& factors, std::vector<Number>& sizes)
{
    const auto open = std::ranges::find(sizes, Number{-1});
    if (open == sizes.end())
        return;
    Number rest{1};
    for (const Factor& factor : factors)
    {
        if (!IsUnknown(factor))
        {
            rest.value *= static_cast<double>(factor.symbol ? factor.symbol->exported : factor.size);
            continue;
        }
        const uint64_t bit = Dim(*factor.symbol).Size().symbols;
        if (std::ranges::count(factors, factor.symbol, &Factor::symbol) >
            std::ranges::count_if(sizes, [&](const Number& size) { return (size.symbols & bit) != 0; }))
            rest.symbols |= bit;
    }
    double others = 1;
    for (const Number& size : sizes)
        others *= &size == &*open ? 1 : size.value;
    *open = {others == 0 ? -1 : rest.value / others, rest.symbols};
}

// Moves factors from the front of the list into `dim` until it has this size, and returns whether that was possible.
bool TakeFactors(std::deque<Factor>& factors, Number size, Dim& dim)
{
    if (size.value < 1 || size.value > MostElements || std::floor(size.value) != size.value)
        return false;
    for (auto wanted = static_cast<int64_t>(size.value); wanted != 1 || size.symbols != 0;)
    {
        if (factors.empty())
            return false;
        Factor& next = factors.front();
        const int64_t own = next.symbol ? std::max<int64_t>(next.symbol->exported, 1) : next.size;
        if (!next.symbol && size.symbols == 0 && own > wanted && own % wanted == 0)
        {
            dim.Append({wanted});
            next.size /= wanted;
            return true;
        }
        const uint64_t bit = next.symbol ? next.symbol->bit : 0;
        if (own == 0 || wanted % own != 0 || (IsUnknown(next) && (size.symbols & bit) == 0))
            return false;
        wanted /= own;
        size.symbols &= ~bit;
        dim.Append(next);
        factors.pop_front();
    }
    return !dim.IsPadded() || dim.Factors().size() == 1;
}

Dims OpenOnes(Dims dims)
{
    std::erase_if(dims, [](const Dim& dim) { return !dim.IsOpen(); });
    return dims;
}
} // namespace

void Dim::Append(const Factor& factor)
{
    CheckedProduct(FixedPart(), factor.size);
    if (!factor.symbol && !m_factors.empty() && !m_factors.back().symbol)
        m_factors.back().size *= factor.size;
    else if (factor.symbol || factor.size != 1)
        m_factors.push_back(factor);
}

int64_t Dim::FixedPart() const
{
    int64_t product = 1;
    for (const Factor& factor : m_factors)
        product *= factor.size;
    return product;
}

int64_t Dim::Fixed() const
{
    if (!IsFixed())
        ThrowInvalidArgument("it needs a fixed size, where the operand has {}", Describe(*this));
    return FixedPart();
}

Number Dim::Size() const
{
    Number size{static_cast<double>(FixedPart())};
    for (const Factor& factor : m_factors)
    {
        if (factor.symbol && (factor.symbol->bit & ~size.symbols) == 0)
            ThrowInvalidArgument("the size {} cannot be worked out before the data is known", Describe(*this));
        size.symbols |= factor.symbol ? factor.symbol->bit : 0;
    }
    return size;
}

const Symbol* Dim::Only(Symbol::Kind kind) const
{
    return m_factors.size() == 1 && HasKind(m_factors[0], kind) ? m_factors[0].symbol : nullptr;
}

bool Dim::IsFixed() const
{
    return std::ranges::all_of(m_factors, [](const Factor& factor) { return !factor.symbol; });
}

bool Dim::HasBatch() const
{
    return std::ranges::any_of(m_factors, [](const Factor& factor) { return HasKind(factor, Symbol::Kind::Batch); });
}

bool Dim::HasPackedSteps() const
{
    return std::ranges::any_of(
        m_factors, [](const Factor& factor) { return HasKind(factor, Symbol::Kind::Steps) && !factor.isPadded; });
}

bool Dim::IsPadded() const
{
    return std::ranges::any_of(m_factors, &Factor::isPadded);
}

bool Dim::IsOpen() const
{
    return std::ranges::any_of(
        m_factors, [](const Factor& factor) { return factor.isPadded || HasKind(factor, Symbol::Kind::Free); });
}

std::string Describe(const Dim& dim)
{
    std::string text;
    for (const Factor& factor : dim.Factors())
    {
        text += text.empty() ? "" : "*";
        text += !factor.symbol                         ? std::to_string(factor.size)
                : HasKind(factor, Symbol::Kind::Batch) ? "batch"
                : HasKind(factor, Symbol::Kind::Steps) ? "steps"
                                                       : "free";
    }
    return text.empty() ? "1" : text;
}

std::string Describe(const Dims& dims)
{
    std::string text;
    for (const Dim& dim : dims)
        text += (text.empty() ? "" : ", ") + Describe(dim);
    return "[" + text + "]";
}

bool AreFixed(const Dims& dims)
{
    return std::ranges::all_of(dims, &Dim::IsFixed);
}

int64_t Count(const Dims& dims)
{
    int64_t count = 1;
    size_t factors = 0;
    for (const Dim& dim : dims)
    {
        count = CheckedProduct(count, std::max<int64_t>(dim.FixedPart(), 1));
        factors += dim.Factors().size();
    }
    if (dims.size() > MostAxes || factors > 2 * MostAxes)
        ThrowInvalidArgument("a tensor would have more than {} axes", MostAxes);
    return std::ranges::count(dims, 0, &Dim::FixedPart) == 0 ? count : 0;
}

Dims Part(const Dims& dims, size_t begin, size_t end)
{
    end = std::min(end, dims.size());
    return {dims.begin() + static_cast<ptrdiff_t>(std::min(begin, end)), dims.begin() + static_cast<ptrdiff_t>(end)};
}

Dims operator+(Dims first, const Dims& second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Dim Merged(const Dims& dims)
{
    Dim merged;
    for (const Dim& dim : dims)
        for (const Factor& factor : dim.Factors())
            merged.Append(factor);
    return merged;
}

CNTK::NDShape ShapeOf(const Dims& dims, bool keepsFirst)
{
    return ShapeWithin(dims, dims, keepsFirst);
}

CNTK::NDShape ShapeWithin(const Dims& dims, const Dims& frame, bool keepsFirst)
{
    if (Count(dims) == 0)
        ThrowInvalidArgument("the tensor {} is empty, which is supported only in the computation of shapes",
                             Describe(dims));
    std::vector<size_t> shape;
    for (size_t axis = dims.size(); axis-- > 0;)
    {
        const size_t place = axis + frame.size() - dims.size();
        if (!frame.at(place).IsDynamic() && (place != 0 || frame[0] != 1 || keepsFirst))
            shape.push_back(dims[axis].IsOpen() ? size_t{CNTK::NDShape::FreeDimension}
                                                : static_cast<size_t>(dims[axis].FixedPart()));
    }
    return shape;
}

CNTK::Axis AxisOf(const Dims& dims, size_t axis)
{
    const Dims faster = Part(dims, axis + 1);
    return CNTK::Axis(static_cast<int>(std::ranges::count(faster, false, &Dim::IsDynamic)));
}

Dims BroadcastDims(const std::vector<Dims>& operands)
{
    Dims result;
    for (const Dims& dims : operands)
    {
        result = Dims(dims.size() - std::min(dims.size(), result.size())) + result;
        for (size_t axis = 0, place = result.size() - dims.size(); axis < dims.size(); ++axis, ++place)
            result[place] = BroadcastDim(result[place], dims[axis]);
    }
    if (std::ranges::count_if(result, &Dim::HasBatch) > 1)
        ThrowInvalidArgument("the result {} would pair each sample of the batch with the others", Describe(result));
    bool hasSequenceAxis = false;
    for (Dim& dim : result)
    {
        if (!dim.HasPackedSteps() || !std::exchange(hasSequenceAxis, true))
            continue;
        const Symbol* steps = dim.Only(Symbol::Kind::Steps);
        if (!steps)
            ThrowInvalidArgument("the result {} would have steps twice, and merged with other axes", Describe(result));
        dim = Dim(*steps, true);
    }
    Count(result);
    return result;
}

Dims Regrouped(const Dims& dims, std::vector<Number> sizes)
{
    const Dim all = Merged(dims);
    std::deque<Factor> factors(all.Factors().begin(), all.Factors().end());
    for (const Factor& factor : factors)
        for (Number& size : sizes)
            if (factor.symbol && !IsUnknown(factor) && (size.symbols & factor.symbol->bit) != 0)
                size = {size.value * static_cast<double>(factor.symbol->exported), size.symbols & ~factor.symbol->bit};
    Dims result(sizes.size());
    Count(result);
    std::string wanted;
    for (const Number& size : sizes)
        wanted += fmt::format("{}{}{}", wanted.empty() ? "" : ", ", size.value, size.symbols == 0 ? "" : "*free");
    InferSize(factors, sizes);

    bool fits = true;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
        fits = fits && TakeFactors(factors, sizes[axis], result[axis]);
    if (!fits || !factors.empty())
        ThrowInvalidArgument("{} cannot become [{}]{}", Describe(dims), wanted,
                             AreFixed(dims) ? "" : " for every size of its free dimensions");
    if (OpenOnes(result).size() > 1 && OpenOnes(result) != OpenOnes(dims))
        ThrowInvalidArgument("{} cannot become {}, which regroups several free dimensions", Describe(dims),
                             Describe(result));
    return result;
}
} // namespace lockstep::importer
