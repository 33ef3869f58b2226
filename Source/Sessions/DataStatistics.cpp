// The pass over the training data that fills in means and inverse standard deviations.
#include "Base/Errors.h"
#include "Lockstep/Epochs.h"
#include "Lockstep/Operators.h"
#include "Sessions/HostSums.h"
#include "Sessions/SharedEpoch.h"

#include <cmath>

namespace CNTK
{
namespace
{
// The sums are in double precision, because the variance is a small difference of two large moments.
struct ElementMoments
{
    explicit ElementMoments(const Variable& of)
    {
        const Variable x =
            Cast(of.Shape().Rank() == 1 ? of : Variable(Reshape(of, {NDShape::InferredDimension})), DataType::Double);
        const Variable ones = ReconcileDynamicAxes(Constant({1}, 1.0), x);
        const Variable terms = Splice({x, Square(x), ones}, Axis(0));
        graph =
            ReduceSum(terms.HasSequenceAxis() ? Variable(Sequence::ReduceSum(terms)) : terms, Axis::DefaultBatchAxis());
        sums.resize(graph.Shape().TotalSize());
    }

    void StoreIn(const DataStatistic& statistic) const
    {
        if (sums.back() == 0)
            lockstep::ThrowRuntimeError("the training data has no samples, from which to compute a mean");
        constexpr double minVariance = 1e-10;
        std::vector<double> result(sums.size() / 2);
        for (size_t i = 0; i < result.size(); ++i)
        {
            const double mean = sums[i] / sums.back();
            const double variance = sums[result.size() + i] / sums.back() - mean * mean;
            result[i] = statistic.isInverseDeviation ? 1 / std::sqrt(std::max(variance, minVariance)) : mean;
        }
        Constant constant(statistic.value);
        const std::vector<float> rounded(result.begin(), result.end());
        constant.SetValue(constant.GetDataType() == DataType::Double
                              ? std::make_shared<NDArrayView>(constant.Shape(), result)
                              : std::make_shared<NDArrayView>(constant.Shape(), rounded));
    }

    Variable graph;
    std::vector<double> sums; // The sum of each element, then the sum of each element's square, then the count.
};
} // namespace

void ComputeDataStatistics(const std::vector<DataStatistic>& statistics, EpochReader& reader, size_t minibatchSize,
                           size_t epochSize)
{
    std::unordered_map<Variable, ElementMoments> moments;
    std::vector<Variable> operands;
    std::vector<Variable> outputs;
    for (const DataStatistic& statistic : statistics)
        if (const auto [entry, isNew] = moments.try_emplace(statistic.of, statistic.of); isNew)
        {
            operands.push_back(statistic.of);
            outputs.push_back(entry->second.graph);
        }
    if (outputs.empty())
        return;

    const FunctionPtr all = Combine(outputs);
    const bool differsBySite = lockstep::BeginSharedEpoch(reader, Combine(operands)->Arguments(), 0, epochSize);
    const MinibatchShare share = differsBySite ? MinibatchShare::Balanced : MinibatchShare::Whole;
    while (const EpochMinibatch* minibatch = reader.Next(minibatchSize, share))
    {
        if (minibatch->Samples() == 0)
            continue;
        std::unordered_map<Variable, ValuePtr> results;
        for (const Variable& output : outputs)
            results[output] = nullptr;
        all->Evaluate(minibatch->Values(), results, reader.Device());
        for (auto& [of, own] : moments)
            lockstep::AddElements(own.sums, *results.at(own.graph)->Data());
    }
    for (const Variable& operand : differsBySite ? operands : std::vector<Variable>())
        moments.at(operand).sums = lockstep::SumOverRanks(moments.at(operand).sums);
    for (const DataStatistic& statistic : statistics)
        moments.at(statistic.of).StoreIn(statistic);
}
} // namespace CNTK
