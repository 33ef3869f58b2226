// The processes of a job, and communication among them.
#pragma once

#include "Lockstep/Common.h"

#include <functional>
#include <unordered_set>
#include <vector>

namespace CNTK
{
struct DistributedWorkerDescriptor
{
    size_t m_globalRank;
    std::wstring m_hostId;

    bool IsMain() const { return m_globalRank == 0; }
};

inline bool operator==(const DistributedWorkerDescriptor& left, const DistributedWorkerDescriptor& right)
{
    return left.m_globalRank == right.m_globalRank && left.m_hostId == right.m_hostId;
}
} // namespace CNTK

template <>
struct std::hash<CNTK::DistributedWorkerDescriptor>
{
    size_t operator()(const CNTK::DistributedWorkerDescriptor& worker) const { return worker.m_globalRank; }
};

namespace CNTK
{
/// Every worker must make the same calls in the same order, and every worker receives the result.
class CNTK_API DistributedCommunicator
{
public:
    virtual ~DistributedCommunicator() = default;

    virtual const std::unordered_set<DistributedWorkerDescriptor>& Workers() const = 0;
    virtual const DistributedWorkerDescriptor& CurrentWorker() const = 0;

    /// Replaces each dense view with its sum over the workers.
    virtual void AggregateInPlace(const std::vector<NDArrayViewPtr>& values,
                                  const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers) = 0;

    /// Each output is a vector of every worker's input, in rank order. The inputs are dense, on the CPU, and as large
    /// on all workers.
    virtual void Concatenate(const std::vector<NDArrayViewPtr>& input, std::vector<NDArrayViewPtr>& output,
                             const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    virtual void Barrier() = 0;

    /// Leaves the job, and finalizes MPI unless the program initialized it. A normal exit does this too.
    static void Finalize();

protected:
    DistributedCommunicator() = default;
};

/// Joins the job that mpiexec started or, without a launcher, a job of one worker. It may be called again, and after
/// the program's own MPI_Init.
CNTK_API DistributedCommunicatorPtr InitializeDistributed();

/// CNTK's name for InitializeDistributed. Gradients travel in buckets, so the threshold has no effect.
CNTK_API DistributedCommunicatorPtr MPICommunicator(size_t packThresholdSizeInBytes = 32768,
                                                    bool useFP16AllReduce = false);

/// These join the job if the program has not yet.
CNTK_API size_t WorkerRank();
CNTK_API size_t WorkerCount();

/// The rank among the workers on this host.
CNTK_API size_t LocalWorkerRank();
} // namespace CNTK
