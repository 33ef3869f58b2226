// An evaluator's forward pass, and the running sum that its progress writers see.
#pragma once

#include "Distributed/WholeMinibatch.h"
#include "Lockstep/Trainer.h"
#include "Training/PassPools.h"

namespace lockstep
{
class Evaluation
{
public:
    struct Result
    {
        double sum = 0;
        size_t samples = 0;

        double Mean() const { return samples == 0 ? 0 : sum / static_cast<double>(samples); }
    };

    /// `metric` may be null, and then Test throws.
    Evaluation(CNTK::FunctionPtr metric, const std::unordered_set<CNTK::ProgressWriterPtr>& writers);

    /// Sets the variables that a test may fetch. By default they are those of the metric.
    void SetGraph(std::vector<Variable> graph);

    /// Sets the ranks of a distributed test. By default they are all the workers.
    void SetGroup(ProcessGroup group) { m_group = std::move(group); }

    /// Keeps what a distributed test computes across samples on each rank, as LOCKSTEP_PER_RANK_STATISTICS does.
    void UsePerRankStatistics() { m_scope = BatchScope::PerRank; }

    /// Fetches the outputs, and returns this rank's terms of the metric's sum and count, if there is a metric. With
    /// `distributed`, all ranks must call it, and the graph computes across the samples of them all.
    Result TestShare(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device, bool distributed);

    Result Test(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device, bool distributed);
    void Summarize();

private:
    CNTK::FunctionPtr m_metric;
    std::vector<Variable> m_graph;
    const std::unordered_set<CNTK::ProgressWriterPtr>& m_writers;
    ProcessGroup m_group;
    BatchScope m_scope;
    PassPools m_pools;
    WholeMinibatch m_minibatch;
    PositionCounter m_positions;
    ValuePtr m_total;
};
} // namespace lockstep
