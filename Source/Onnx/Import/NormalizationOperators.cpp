// ONNX's normalizations.
#include "Onnx/Import/Node.h"

#include <algorithm>
#include <cmath>

namespace lockstep::importer
{
namespace
{
// ONNX's momentum is for each minibatch, and a time constant counts samples.
constexpr double AssumedMinibatchSize = 32;

struct Standardized
{
    Tensor value;
    Tensor mean;
    Tensor inverseDeviation;
};

Tensor InverseRoot(const Tensor& x)
{
    return Mapped(Mapped(x, CNTK::Sqrt), CNTK::Reciprocal);
}

// This is the formula that Ops/Patterns finds.
Standardized Standardize(const Tensor& x, const Axes& axes, double epsilon)
{
    const Tensor mean = Reduced(x, axes, L"Mean");
    const Tensor centred = x - mean;
    const Tensor factor = InverseRoot(Reduced(centred * centred, axes, L"Mean") + epsilon);
    return {centred * factor, mean, factor};
}

double EpsilonOf(Node& node)
{
    node.Ignore({"stash_type"}); // Nothing is computed in less than single precision.
    return node.Real("epsilon", 1e-5);
}

Tensor PerChannel(Node& node, size_t input)
{
    const Tensor& x = node[0];
    if (node[input].dims != Dims{x.dims[AxisIndex(1, x.Rank())].Fixed()})
        ThrowInvalidArgument("input {} needs an element for each channel of {}", input, Describe(x.dims));
    return Along(node[input], 1, x.Rank());
}

// Each node updates its own statistics, even if the file shares equal ones.
Variable RunningStatistic(const Tensor& given)
{
    Known copy{given.Elements(), given.stored ? NameOf(given.stored->name()) : given.known->name};
    copy.name = copy.name.empty() ? L"statistic" : copy.name;
    return given.builder->VariableOf(copy, ShapeOf(given.dims, true));
}

Tensor ImportBatchNormalization(Node& node)
{
    const Tensor& x = node[0];
    const double epsilon = EpsilonOf(node);
    const double momentum = node.Real("momentum", 0.9);
    node.Require("spatial", 1);
    node.Ignore({"training_mode", "is_test"}); // The caller of the graph decides whether it trains.
    const Tensors channels{PerChannel(node, 1), PerChannel(node, 2), PerChannel(node, 3), PerChannel(node, 4)};
    const auto isStored = [](const Tensor& statistic) { return statistic.known || statistic.stored; };
    if (!isStored(channels[2]) || !isStored(channels[3]))
        return (x - channels[2]) * (InverseRoot(channels[3] + epsilon) * channels[0]) + channels[1];
    if (std::ranges::any_of(x.dims, &Dim::IsPadded))
        ThrowInvalidArgument("its statistics would count the padding of {}", Describe(x.dims));

    // CNTK writes a momentum of 0 whatever the model had. With a count of 0, training would discard the statistics.
    const double decay = momentum > 0 && momentum <= 1 ? momentum : 0.9;
    const double timeConstant = decay == 1 ? HUGE_VAL : -AssumedMinibatchSize / std::log(decay);
    const Tensor planes = Moved(x, 1, 0);
    const Variable y = CNTK::BatchNormalization(planes.WholeView(true), node[1].View(true), node[2].View(true),
                                                RunningStatistic(node[3]), RunningStatistic(node[4]),
                                                x.Scalar(1).View(), true, timeConstant, 0, epsilon);
    return Moved(planes.With(y), 0, 1);
}

Tensor ImportInstanceNormalization(Node& node)
{
    const Tensor scaled =
        Standardize(node[0], AxesFrom(2, node[0].Rank()), EpsilonOf(node)).value * PerChannel(node, 1);
    return scaled + PerChannel(node, 2);
}

Tensor ImportGroupNormalization(Node& node)
{
    if (node.Opset() < 21)
        ThrowInvalidArgument("it needs opset 21 or later");
    const Tensor& x = node[0];
    const Tensor scale = PerChannel(node, 1);
    const Dims groups = Regrouped({x.dims[1]}, {{static_cast<double>(node.Int("num_groups"))}, {-1}});
    const Tensor grouped = x.WithDims(Dims{x.dims[0]} + groups + Part(x.dims, 2));
    const Tensor scaled =
        Standardize(grouped, AxesFrom(2, grouped.Rank()), EpsilonOf(node)).value.WithDims(x.dims) * scale;
    return scaled + PerChannel(node, 2);
}

Axes LastAxesOf(Node& node)
{
    return AxesFrom(AxisIndex(node.Int("axis", -1), node[0].Rank()), node[0].Rank());
}

Tensors ImportLayerNormalization(Node& node)
{
    const auto [value, mean, inverseDeviation] = Standardize(node[0], LastAxesOf(node), EpsilonOf(node));
    const Tensor scaled = value * node[1];
    return {node.Has(2) ? scaled + node[2] : scaled, mean, inverseDeviation};
}

Tensor ImportRmsNormalization(Node& node)
{
    const Tensor& x = node[0];
    return x * InverseRoot(Reduced(x * x, LastAxesOf(node), L"Mean") + EpsilonOf(node)) * node[1];
}

Tensor ImportMeanVarianceNormalization(Node& node)
{
    const Tensor& x = node[0];
    Axes axes =
        AxisIndices(node.Find("axes", onnx::AttributeProto::INTS) ? node.Ints("axes") : Integers{0, 2, 3}, x.Rank());
    axes = axes.empty() ? AxesFrom(0, x.Rank()) : axes;
    const Tensor centred = x - Reduced(x, axes, L"Mean");
    return centred / (Mapped(Reduced(centred * centred, axes, L"Mean"), CNTK::Sqrt) + node.Real("epsilon", 1e-9));
}

Tensor ImportLrn(Node& node)
{
    const Tensor& x = node[0];
    const int64_t size = node.Int("size");
    if (x.Rank() != 4 || size < 1 || size % 2 == 0)
        ThrowInvalidArgument("it needs images with two axes, and an odd size");
    const auto radius = static_cast<size_t>(size / 2);
    const Tensor planes = x.WithDims({x.dims[0], x.dims[1].Fixed(), Merged(Part(x.dims, 2)).Fixed()});
    const Variable squares = (planes * planes).View();
    const Variable mean = CNTK::Pooling(squares, CNTK::PoolingType::Average, {1, static_cast<size_t>(size)}, {1},
                                        std::vector<size_t>{0, radius}, {0, radius}, false, true);
    const Tensor base = x.With(mean) * node.Real("alpha", 1e-4) + node.Real("bias", 1);
    return x * Mapped({base, x.Scalar(-node.Real("beta", 0.75))}, x.type,
                      [](const Variables& v) { return CNTK::Pow(v[0], v[1]); });
}
} // namespace

Operators NormalizationOperators()
{
    return {
        {"BatchNormalization", Single(ImportBatchNormalization)},
        {"GroupNormalization", Single(ImportGroupNormalization)},
        {"InstanceNormalization", Single(ImportInstanceNormalization)},
        {"LRN", Single(ImportLrn)},
        {"LayerNormalization", ImportLayerNormalization},
        {"MeanVarianceNormalization", Single(ImportMeanVarianceNormalization)},
        {"RMSNormalization", Single(ImportRmsNormalization)},
    };
}
} // namespace lockstep::importer
