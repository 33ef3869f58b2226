// What the random operators share.
#include "Ops/Rules.h"

#include "Tensor/RandomViews.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep
{
Dictionary Seeded(Dictionary attributes, unsigned long seed)
{
    attributes.Add(SeedAttribute, size_t{ResolveSeed(seed)}, L"rngOffset", size_t{0});
    return attributes;
}

void SupplySeed(const OpUse& /*use*/, Dictionary& attributes)
{
    if (!attributes.Contains(SeedAttribute))
        attributes = Seeded(attributes, CNTK::SentinelValueForAutoSelectRandomSeed);
    attributes[SeedAttribute].Value<size_t>();
}

ir::Expr Uniform(const Lowered& use, const ir::Dims& dims, uint64_t stream)
{
    constexpr uint64_t farApart = 0x9E3779B97F4A7C15;
    const ir::Random random{use.Attribute<size_t>(SeedAttribute) + stream * farApart};
    return use.graph.Add({random, {use.context.Positions(use.result.layout).id}, use.result.WithDims(dims)});
}

ir::Expr Exponential(const Lowered& use, const ir::Dims& dims, uint64_t stream)
{
    const ir::Expr uniform = Uniform(use, dims, stream);
    return -ir::Map(ElementOp::Log, {Selected(uniform, uniform, Literal(use, 0x1p-25))});
}
} // namespace lockstep

using namespace lockstep;

namespace CNTK
{
namespace
{
NDShape DropoutShape(const OpUse& use)
{
    const double rate = use.Attribute<double>(L"dropoutRate");
    if (std::isnan(rate) || rate < 0 || rate >= 1)
        use.Refuse(fmt::format("the rate is {}, but must be at least 0 and less than 1", rate));
    return OperandShape(use);
}

ir::Expr LowerDropout(const Lowered& use)
{
    const ir::Expr x = use.inputs[0];
    const double rate = use.Attribute<double>(L"dropoutRate");
    if (!use.isTraining || rate == 0)
        return x;
    return x * (ir::Map(ElementOp::GreaterEqual, {Uniform(use, use.result.dims), Number(x, rate)}) *
                Number(x, 1 / (1 - rate)));
}

using Numbers = std::vector<double>;

struct Distribution
{
    std::wstring_view name;
    const char* needs;
    bool (*accepts)(const Numbers& arguments);
    ir::Expr (*draw)(const Lowered& use, const Numbers& arguments);
};

bool IsLocationAndScale(const Numbers& arguments)
{
    return arguments.size() == 2 && arguments[1] >= 0;
}

ir::Expr DrawUniform(const Lowered& use, const Numbers& bounds)
{
    return Literal(use, bounds[0]) + Literal(use, bounds[1] - bounds[0]) * Uniform(use, use.result.dims);
}

// This is the Box-Muller transform.
ir::Expr DrawNormal(const Lowered& use, const Numbers& arguments)
{
    const ir::Expr radius = ir::Map(ElementOp::Sqrt, {Literal(use, 2) * Exponential(use, use.result.dims)});
    const ir::Expr angle = Literal(use, 2 * std::numbers::pi) * Uniform(use, use.result.dims, 1);
    return Literal(use, arguments[0]) + Literal(use, arguments[1]) * radius * ir::Map(ElementOp::Cos, {angle});
}

ir::Expr DrawGumbel(const Lowered& use, const Numbers& arguments)
{
    return Literal(use, arguments[0]) -
           Literal(use, arguments[1]) * ir::Map(ElementOp::Log, {Exponential(use, use.result.dims)});
}

ir::Expr DrawBernoulli(const Lowered& use, const Numbers& mean)
{
    return IsLess(Uniform(use, use.result.dims), Literal(use, mean[0]));
}

constexpr std::array Distributions{
    Distribution{L"uniform", "a low end below its high end",
                 [](const Numbers& ends) { return ends.size() == 2 && ends[0] < ends[1]; }, DrawUniform},
    Distribution{L"normal", "a mean and a scale that is not negative", IsLocationAndScale, DrawNormal},
    Distribution{L"gumbel", "a location and a scale that is not negative", IsLocationAndScale, DrawGumbel},
    Distribution{L"bernoulli", "a mean from 0 to 1",
                 [](const Numbers& mean) { return mean.size() == 1 && mean[0] >= 0 && mean[0] <= 1; }, DrawBernoulli},
};

const Distribution& DistributionOf(const OpUse& use)
{
    const auto& name = use.Attribute<std::wstring>(L"randomDistributionType");
    const auto* found = std::ranges::find(Distributions, name, &Distribution::name);
    if (found == Distributions.end())
        use.Refuse(fmt::format("there is no distribution '{}'", ToUtf8(name)));
    if (!found->accepts(ListAttribute<double>(use, L"randomDistributionArgs")))
        use.Refuse(fmt::format("a {} distribution needs {}", ToUtf8(name), found->needs));
    return *found;
}

NDShape DistributionShape(const OpUse& use)
{
    DistributionOf(use);
    if (!use.operands.empty())
        return use.Shape(0);
    const auto& shape = use.Attribute<NDShape>(L"newShape");
    if (!IsKnown(shape))
        use.Refuse(fmt::format("the shape {} must be given in full", Describe(shape)));
    return shape;
}

void TakeGivenType(const OpUse& use, size_t /*output*/, OutputTraits& traits)
{
    if (!use.operands.empty())
        return;
    const int type = use.Attribute<int>(L"newDataType");
    if (type != static_cast<int>(DataType::Float) && type != static_cast<int>(DataType::Double))
        use.Refuse("the element type must be Float or Double");
    traits.element = static_cast<DataType>(type);
}

const Definition dropout(
    {.name = L"Dropout", .outputShape = DropoutShape, .lower = LowerDropout, .normalize = SupplySeed});

const Definition distribution({.name = L"RandomDistribution",
                               .operands = {0, 1},
                               .outputShape = DistributionShape,
                               .lower =
                                   [](const Lowered& use) {
                                       return DistributionOf(use).draw(
                                           use, ListAttribute<double>(use, L"randomDistributionArgs"));
                                   },
                               .adjust = TakeGivenType,
                               .normalize = SupplySeed});

Dictionary DistributionAttributes(const wchar_t* kind, const Numbers& arguments, unsigned long seed)
{
    return Seeded(AttributesOf(L"randomDistributionType", kind, L"randomDistributionArgs", ListValue(arguments)), seed);
}

FunctionPtr Draw(Dictionary attributes, const NDShape& shape, DataType dataType, const std::wstring& name)
{
    attributes.Add(L"newShape", shape, L"newDataType", static_cast<int>(dataType));
    return Apply(L"RandomDistribution", {}, std::move(attributes), name);
}
} // namespace

FunctionPtr Dropout(const Variable& operand, double dropoutRate, unsigned long seed, const std::wstring& name)
{
    return Apply(L"Dropout", {operand}, Seeded(AttributesOf(L"dropoutRate", dropoutRate), seed), name);
}

FunctionPtr UniformRandom(const NDShape& shape, DataType dataType, double low, double high, unsigned long seed,
                          const std::wstring& name)
{
    return Draw(DistributionAttributes(L"uniform", {low, high}, seed), shape, dataType, name);
}

FunctionPtr UniformRandomLike(const Variable& operand, double low, double high, unsigned long seed,
                              const std::wstring& name)
{
    return Apply(L"RandomDistribution", {operand}, DistributionAttributes(L"uniform", {low, high}, seed), name);
}

FunctionPtr NormalRandom(const NDShape& shape, DataType dataType, double mean, double scale, unsigned long seed,
                         const std::wstring& name)
{
    return Draw(DistributionAttributes(L"normal", {mean, scale}, seed), shape, dataType, name);
}

FunctionPtr NormalRandomLike(const Variable& operand, double mean, double scale, unsigned long seed,
                             const std::wstring& name)
{
    return Apply(L"RandomDistribution", {operand}, DistributionAttributes(L"normal", {mean, scale}, seed), name);
}

FunctionPtr GumbelRandom(const NDShape& shape, DataType dataType, double loc, double scale, unsigned long seed,
                         const std::wstring& name)
{
    return Draw(DistributionAttributes(L"gumbel", {loc, scale}, seed), shape, dataType, name);
}

FunctionPtr GumbelRandomLike(const Variable& operand, double loc, double scale, unsigned long seed,
                             const std::wstring& name)
{
    return Apply(L"RandomDistribution", {operand}, DistributionAttributes(L"gumbel", {loc, scale}, seed), name);
}

FunctionPtr BernoulliRandom(const NDShape& shape, DataType dataType, double mean, unsigned long seed,
                            const std::wstring& name)
{
    return Draw(DistributionAttributes(L"bernoulli", {mean}, seed), shape, dataType, name);
}

FunctionPtr BernoulliRandomLike(const Variable& operand, double mean, unsigned long seed, const std::wstring& name)
{
    return Apply(L"RandomDistribution", {operand}, DistributionAttributes(L"bernoulli", {mean}, seed), name);
}
} // namespace CNTK
