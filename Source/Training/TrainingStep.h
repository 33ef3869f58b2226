// A trainer's forward and backward pass, which writes into its learners' buckets.
#pragma once

#include "Execution/Invocation/InvocationPool.h"
#include "Lockstep/Learners.h"
#include "Training/Replica.h"

#include <deque>

namespace lockstep
{
class DataParallelLearner;

class TrainingStep
{
public:
    /// `sums` is the loss, and then the metric if there is one. `graph` is every variable of them and of the model.
    /// A minibatch has as many samples as `counted`.
    TrainingStep(std::vector<Variable> sums, Variable counted, std::vector<Variable> graph,
                 std::vector<CNTK::LearnerPtr> learners);

    /// With `updateFollows`, buckets leave for the other ranks as the backward pass completes them.
    void ComputeGradients(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device,
                          bool updateFollows);

    /// Both halves of a step.
    bool Train(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device);

    Replica& GetReplica() const { return *m_replica; }

private:
    InvocationPool& PoolFor(const ValueMap& outputs);
    std::vector<compiler::Gradient> PlannedGradients();
    void MakeBuckets();
    void BindGradients(Invocation& invocation);
    void Run(Invocation& invocation, DataParallelLearner* sendEarly);

    Request m_request;
    std::vector<Variable> m_graph;
    std::vector<CNTK::LearnerPtr> m_learners;
    DeviceDescriptor m_device;
    std::shared_ptr<Replica> m_replica;
    std::deque<InvocationPool> m_pools; // One for each set of outputs to fetch.
};
} // namespace lockstep
