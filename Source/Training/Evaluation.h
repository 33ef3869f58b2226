// An evaluator's forward pass, and the running sum that its progress writers see.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Execution/Invocation/InvocationPool.h"
#include "Lockstep/Trainer.h"

#include <list>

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
    void SetGraph(std::vector<Variable> graph) { m_graph = std::move(graph); }

    /// Sets the ranks of a distributed test. By default they are all the workers.
    void SetGroup(ProcessGroup group) { m_group = std::move(group); }

    Result Test(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device, bool distributed);
    void Summarize();

private:
    InvocationPool& PoolFor(const ValueMap& outputs, const DeviceDescriptor& device);
    Result TestOwnShare(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device);

    CNTK::FunctionPtr m_metric;
    Variable m_counted;
    std::vector<Variable> m_graph;
    const std::unordered_set<CNTK::ProgressWriterPtr>& m_writers;
    ProcessGroup m_group;
    std::list<InvocationPool> m_pools; // One for each device and set of outputs to fetch.
    PositionCounter m_positions;
    std::shared_ptr<CarriedState> m_state = std::make_shared<CarriedState>();
    ValuePtr m_total;
};
} // namespace lockstep
