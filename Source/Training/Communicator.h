// The public face of a job's collectives.
#pragma once

#include "Collectives/Gpu/Reducers.h"
#include "Collectives/Job.h"
#include "Lockstep/Workers.h"

namespace lockstep
{
class Communicator final : public CNTK::DistributedCommunicator
{
public:
    using WorkerSet = std::unordered_set<CNTK::DistributedWorkerDescriptor>;

    explicit Communicator(const Job& job);

    const WorkerSet& Workers() const override { return m_workers; }
    const CNTK::DistributedWorkerDescriptor& CurrentWorker() const override { return m_current; }
    void AggregateInPlace(const std::vector<NDArrayViewPtr>& values, const WorkerSet& sendToWorkers) override;
    void Concatenate(const std::vector<NDArrayViewPtr>& input, std::vector<NDArrayViewPtr>& output,
                     const WorkerSet& sendToWorkers) override;
    void Barrier() override;

    const std::shared_ptr<Collectives>& GetCollectives() const { return m_collectives; }

private:
    std::shared_ptr<Collectives> m_collectives;
    Seconds m_timeout;
    WorkerSet m_workers;
    CNTK::DistributedWorkerDescriptor m_current;
};

/// The ranks that train a model together, and how long they wait for each other.
struct Team
{
    std::shared_ptr<Collectives> collectives;
    Seconds timeout{};

    bool HasPeers() const { return collectives && collectives->Size() > 1; }
    size_t Rank() const { return collectives ? collectives->Rank() : 0; }
    size_t Size() const { return collectives ? collectives->Size() : 1; }
    Patience For(const char* activity) const { return {timeout, activity}; }
    Reducer& ReducerOf(const DeviceDescriptor& device) const
    {
        return ReducerFor(*collectives, device, For("connecting the GPUs"));
    }
};

/// Empty for null. Throws for a program's own communicator.
Team TeamOf(const CNTK::DistributedCommunicatorPtr& communicator);
} // namespace lockstep
