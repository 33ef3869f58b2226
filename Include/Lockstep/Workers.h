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
/// Every worker must make the same calls in the same order. Every worker receives the result, whatever `sendToWorkers`
/// is. A program's own communicator need only override the pure functions: the others then throw.
class CNTK_API DistributedCommunicator
{
public:
    virtual ~DistributedCommunicator() = default;

    virtual const std::unordered_set<DistributedWorkerDescriptor>& Workers() const = 0;
    virtual const DistributedWorkerDescriptor& CurrentWorker() const = 0;

    /// A communicator of some of these workers, which keep their ranks. It is null on any other. Nothing is exchanged,
    /// so only the members need to call it.
    virtual DistributedCommunicatorPtr SubGroup(
        const std::unordered_set<DistributedWorkerDescriptor>& subGroupWorkers) const;

    /// Replaces each dense view with its sum over the workers.
    virtual void AggregateInPlace(const std::vector<NDArrayViewPtr>& values,
                                  const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers) = 0;

    /// Writes the sums into `outputValues`, which are made if there are none. The inputs may be sparse.
    virtual void Aggregate(const std::vector<NDArrayViewPtr>& values, std::vector<NDArrayViewPtr>& outputValues,
                           const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    /// AggregateInPlace for views that may be sparse.
    virtual void AllReduceSparseBlockColumn(std::vector<NDArrayViewPtr>& values);

    /// Each output is a vector of every worker's input, in rank order. The inputs are dense, and as large on all
    /// workers.
    virtual void Concatenate(const std::vector<NDArrayViewPtr>& input, std::vector<NDArrayViewPtr>& output,
                             const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    /// Each output is a dense minibatch of every worker's samples or sequences, in rank order. A worker without any
    /// passes null.
    virtual void Concatenate(const std::vector<ValuePtr>& values, std::vector<ValuePtr>& outputValues,
                             const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    /// Every worker's dictionary, in rank order.
    virtual void Gather(const Dictionary& input, std::vector<DictionaryPtr>& output,
                        const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    virtual void Barrier() = 0;

    /// Leaves the job, and finalizes MPI unless the program initialized it. A normal exit does this too.
    static void Finalize();

protected:
    DistributedCommunicator() = default;
};

enum class DistributedBackend
{
    Auto,   ///< LOCKSTEP_BACKEND if it is set. Otherwise NCCL for GPUs, and MPI or Gloo as the job was started.
    Mpi,    ///< Under mpiexec or srun. GPU memory is staged through the host.
    Nccl,   ///< Under any launcher, with control over MPI or Gloo.
    Gloo,   ///< TCP between plain processes.
    Serial, ///< Workers that take turns in one process: see RunWorkers.
};

struct DistributedOptions
{
    DistributedBackend backend = DistributedBackend::Auto;
};

/// Joins the job that a launcher started or, without one, a job of one worker. It may be called again, and after the
/// program's own MPI_Init.
CNTK_API DistributedCommunicatorPtr InitializeDistributed();

/// Throws, with the cause, if that back end is not available.
CNTK_API DistributedCommunicatorPtr InitializeDistributed(const DistributedOptions& options);

/// CNTK's name for InitializeDistributed, with whichever back end that chooses. The arguments have no effect: gradients
/// travel in buckets, and DataParallelOptions can compress them.
CNTK_API DistributedCommunicatorPtr MPICommunicator(size_t packThresholdSizeInBytes = 32768,
                                                    bool useFP16AllReduce = false);

/// Runs `work` as each of `count` workers of a job of their own. They are threads that take turns in rank order, from
/// one exchange to the next. Each starts with a copy of the caller's seeds and settings. Throws what the first to fail
/// has thrown.
CNTK_API void RunWorkers(size_t count, const std::function<void()>& work);

/// Runs all the launched workers if the back end is serial, and otherwise calls `work` once.
CNTK_API void RunWorkers(const std::function<void()>& work);

/// These join the job if the program has not yet.
CNTK_API size_t WorkerRank();
CNTK_API size_t WorkerCount();

/// The rank among the workers on this host.
CNTK_API size_t LocalWorkerRank();

/// How much this worker has sent to the others since it joined the job, without headers and subgroups.
CNTK_API size_t BytesSentByWorker();
} // namespace CNTK
