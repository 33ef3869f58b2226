// The pass over the training data that Mean and InvStdDev need.
#include "BrainScript/Library/NodeLibrary.h"

#include <algorithm>
#include <cmath>

namespace lockstep::brainscript
{
namespace
{
constexpr double MinVariance = 1e-10;

cntk::Variable SumOverSamples(const cntk::Variable& x)
{
    return cntk::ReduceSum(x.HasSequenceAxis() ? cntk::Variable(cntk::Sequence::ReduceSum(x)) : x,
                           cntk::Axis::DefaultBatchAxis());
}

// Sums the first two moments of a variable. It uses double, because the variance is a difference of large numbers.
struct Moments
{
    explicit Moments(const cntk::Variable& of)
    {
        const cntk::Variable x = cntk::Cast(AsVector(of), cntk::DataType::Double);
        const cntk::Variable ones = cntk::ReconcileDynamicAxes(cntk::Constant({1}, 1.0), x);
        graph = SumOverSamples(cntk::Splice({x, cntk::Square(x), ones}, cntk::Axis(0)));
        sums.resize(graph.Shape().TotalSize());
    }

    void Add(const cntk::Value& value)
    {
        const cntk::NDArrayViewPtr onHost = value.Data()->DeepClone(cntk::DeviceDescriptor::CPUDevice());
        const auto* terms = onHost->DataBuffer<double>();
        for (size_t i = 0; i < sums.size(); ++i)
            sums[i] += terms[i];
    }

    std::vector<double> Result(bool isInverseDeviation) const
    {
        std::vector<double> result(sums.size() / 2);
        for (size_t i = 0; i < result.size(); ++i)
        {
            const double mean = sums[i] / sums.back();
            const double variance = sums[result.size() + i] / sums.back() - mean * mean;
            result[i] = isInverseDeviation ? 1 / std::sqrt(std::max(variance, MinVariance)) : mean;
        }
        return result;
    }

    cntk::Variable graph;
    std::vector<double> sums; // The sums of the elements, then those of their squares, then the sample count.
};
} // namespace

void Precompute(const Network& network, const std::function<std::optional<Feed>()>& next,
                const cntk::DeviceDescriptor& device)
{
    std::unordered_map<cntk::Variable, Moments> moments;
    std::vector<cntk::Variable> outputs;
    for (const Statistic& statistic : network.statistics)
        if (const auto [entry, isNew] = moments.try_emplace(statistic.of, statistic.of); isNew)
            outputs.push_back(entry->second.graph);
    if (outputs.empty())
        return;

    const cntk::FunctionPtr all = cntk::Combine(outputs);
    const std::vector<cntk::Variable> inputs = all->Arguments();
    while (std::optional<Feed> feed = next())
    {
        std::erase_if(*feed, [&](const auto& entry) { return std::ranges::count(inputs, entry.first) == 0; });
        Feed results;
        for (const cntk::Variable& output : outputs)
            results[output] = nullptr;
        all->Evaluate(*feed, results, device);
        for (auto& [of, own] : moments)
            own.Add(*results.at(own.graph));
    }
    for (Statistic statistic : network.statistics)
    {
        const Moments& own = moments.at(statistic.of);
        if (own.sums.back() == 0)
            Fail({}, "the training data has no samples, from which to compute a mean");
        statistic.value.SetValue(ViewOf(own.Result(statistic.isInverseDeviation), statistic.value.Shape(),
                                        statistic.value.GetDataType(), device));
    }
}
} // namespace lockstep::brainscript
