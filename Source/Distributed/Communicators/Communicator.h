// The library's DistributedCommunicator, through which a program calls the job's collectives.
#pragma once

#include "Collectives/Job.h"
#include "Distributed/Communicators/GroupOfCommunicator.h"

namespace lockstep
{
class Communicator final : public CNTK::DistributedCommunicator, public LibraryCommunicator
{
public:
    using WorkerSet = std::unordered_set<CNTK::DistributedWorkerDescriptor>;

    /// Makes the communicator of all the workers.
    explicit Communicator(const Job& job);

    /// Makes the communicator of a subgroup. `members` must be in rank order, and include this worker.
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

    ProcessGroup Group() const override { return {m_collectives, DefaultTimeout()}; }

private:
    void Sum(const std::vector<NDArrayViewPtr>& values, const char* call);

    std::shared_ptr<Collectives> m_collectives;
    std::shared_ptr<LinkCollectives> m_network;
    Seconds m_timeout;
    WorkerSet m_workers;
    CNTK::DistributedWorkerDescriptor m_current;
};
} // namespace lockstep
