// The public face of a job's collectives.
#pragma once

#include "Collectives/Gpu/GpuCollectives.h"
#include "Collectives/Job.h"
#include "Lockstep/Workers.h"

namespace lockstep
{
class Communicator final : public CNTK::DistributedCommunicator
{
public:
    using WorkerSet = std::unordered_set<CNTK::DistributedWorkerDescriptor>;

    /// Of all the workers.
    explicit Communicator(const Job& job);

    /// `members` are in rank order, and this worker is one of them.
    Communicator(const Communicator& parent, const std::vector<CNTK::DistributedWorkerDescriptor>& members);

    const WorkerSet& Workers() const override { return m_workers; }
    const CNTK::DistributedWorkerDescriptor& CurrentWorker() const override { return m_current; }
    CNTK::DistributedCommunicatorPtr SubGroup(const WorkerSet& subGroupWorkers) const override;
    void AggregateInPlace(const std::vector<NDArrayViewPtr>& values, const WorkerSet& sendToWorkers) override;
    void Aggregate(const std::vector<NDArrayViewPtr>& values, std::vector<NDArrayViewPtr>& outputValues,
                   const WorkerSet& sendToWorkers) override;
    void AllReduceSparseBlockColumn(std::vector<NDArrayViewPtr>& values) override;
    void Concatenate(const std::vector<NDArrayViewPtr>& input, std::vector<NDArrayViewPtr>& output,
                     const WorkerSet& sendToWorkers) override;
    void Concatenate(const std::vector<CNTK::ValuePtr>& values, std::vector<CNTK::ValuePtr>& outputValues,
                     const WorkerSet& sendToWorkers) override;
    void Gather(const CNTK::Dictionary& input, std::vector<CNTK::DictionaryPtr>& output,
                const WorkerSet& sendToWorkers) override;
    void Barrier() override;

    const std::shared_ptr<Collectives>& GetCollectives() const { return m_collectives; }

private:
    void Sum(const std::vector<NDArrayViewPtr>& values, const char* call);

    std::shared_ptr<Collectives> m_collectives;
    std::shared_ptr<LinkCollectives> m_network;
    Seconds m_timeout;
    WorkerSet m_workers;
    CNTK::DistributedWorkerDescriptor m_current;
};

/// The ranks that train a model together, and how long they wait for each other.
struct ProcessGroup
{
    std::shared_ptr<Collectives> collectives;
    Seconds timeout{};

    /// The training step that waits belong to, from 1, or else 0.
    size_t step = 0;

    bool HasPeers() const { return collectives && collectives->Size() > 1; }
    size_t Rank() const { return collectives ? collectives->Rank() : 0; }
    size_t Size() const { return collectives ? collectives->Size() : 1; }
    ProcessGroup In(size_t otherStep) const { return {collectives, timeout, otherStep}; }
    WaitContext For(const char* activity) const { return {timeout, activity, step}; }
    WaitContext For(const char* activity, size_t inStep) const { return {timeout, activity, inStep}; }
    DeviceCollectives& CollectivesFor(const DeviceDescriptor& device) const
    {
        return lockstep::CollectivesFor(*collectives, device, For("connecting the GPUs"));
    }
};

/// Empty for null.
ProcessGroup ProcessGroupOf(const CNTK::DistributedCommunicatorPtr& communicator);

/// This worker's place among the communicator's, which in a subgroup is not its rank.
size_t PlaceIn(const CNTK::DistributedCommunicator& communicator);
} // namespace lockstep
