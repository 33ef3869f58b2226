// The ranks (workers) of a job, and communication among them.
#pragma once

#include "Lockstep/Common.h"

#include <functional>
#include <unordered_set>
#include <vector>

namespace CNTK
{
/// Identifies one rank.
struct DistributedWorkerDescriptor
{
    size_t m_globalRank;   ///< The rank in the whole job, from 0.
    std::wstring m_hostId; ///< The name of the host on which the rank runs.

    /// Returns whether this is rank 0.
    bool IsMain() const { return m_globalRank == 0; }
};

/// Compares the rank and the host.
inline bool operator==(const DistributedWorkerDescriptor& left, const DistributedWorkerDescriptor& right)
{
    return left.m_globalRank == right.m_globalRank && left.m_hostId == right.m_hostId;
}
} // namespace CNTK

/// Lets a rank's descriptor be the key of an unordered container.
template <>
struct std::hash<CNTK::DistributedWorkerDescriptor>
{
    size_t operator()(const CNTK::DistributedWorkerDescriptor& worker) const { return worker.m_globalRank; }
};

namespace CNTK
{
/// A process group with collective operations. Every rank must call the same collectives in the same order, and every
/// rank receives the result, whatever `sendToWorkers` says. A collective throws if a rank has left or the timeout
/// passes. A subclass must override the pure virtual functions; the other virtual functions throw unless it overrides
/// them too.
class CNTK_API DistributedCommunicator
{
public:
    virtual ~DistributedCommunicator() = default;

    /// Returns all ranks of this group, including the caller.
    virtual const std::unordered_set<DistributedWorkerDescriptor>& Workers() const = 0;

    /// Returns the calling rank.
    virtual const DistributedWorkerDescriptor& CurrentWorker() const = 0;

    /// Returns a communicator over some of these ranks, which keep their global ranks, or null if the caller is not
    /// among them. Nothing is exchanged, so only the members need to call it.
    virtual DistributedCommunicatorPtr SubGroup(
        const std::unordered_set<DistributedWorkerDescriptor>& subGroupWorkers) const;

    /// Replaces each view with its elementwise sum over the ranks (an all-reduce). The views must be dense and
    /// writable.
    virtual void AggregateInPlace(const std::vector<NDArrayViewPtr>& values,
                                  const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers) = 0;

    /// Writes the sums over the ranks into `outputValues`, allocating views that are missing or null. The inputs may be
    /// sparse.
    virtual void Aggregate(const std::vector<NDArrayViewPtr>& values, std::vector<NDArrayViewPtr>& outputValues,
                           const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    /// Works like AggregateInPlace for views that may be sparse. It sends dense copies.
    virtual void AllReduceSparseBlockColumn(std::vector<NDArrayViewPtr>& values);

    /// Makes each output a vector of all ranks' elements, in rank order (an all-gather). Each input must be dense, and
    /// have the same size on every rank.
    virtual void Concatenate(const std::vector<NDArrayViewPtr>& input, std::vector<NDArrayViewPtr>& output,
                             const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    /// Makes each output a dense minibatch of all ranks' samples or sequences, in rank order. A rank that has none
    /// passes null.
    virtual void Concatenate(const std::vector<ValuePtr>& values, std::vector<ValuePtr>& outputValues,
                             const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    /// Replaces `output` with every rank's dictionary, in rank order.
    virtual void Gather(const Dictionary& input, std::vector<DictionaryPtr>& output,
                        const std::unordered_set<DistributedWorkerDescriptor>& sendToWorkers);

    /// Waits until every rank of the group has called it.
    virtual void Barrier() = 0;

    /// Leaves the job, and finalizes MPI unless the program initialized MPI itself. A normal exit does the same.
    static void Finalize();

protected:
    DistributedCommunicator() = default;
};

/// The transport over which ranks communicate.
enum class DistributedBackend
{
    /// Follows LOCKSTEP_BACKEND if that is set. Otherwise uses MPI under an MPI launcher and Gloo under any other, with
    /// NCCL for GPU tensors if every rank can use it.
    Auto,

    /// Uses MPI, under mpiexec or srun. GPU tensors are staged through host memory.
    Mpi,

    /// Uses NCCL for GPU tensors, and MPI or Gloo for everything else. It works under any launcher.
    Nccl,

    /// Uses Gloo over TCP between plain processes. GPU tensors are staged through host memory.
    Gloo,

    /// Runs the ranks in turns within one process: see RunWorkers.
    Serial,

    /// Uses gRPC with TLS through a coordinator, for workers at several sites. It needs `lockstep run comm=grpc`.
    Grpc,
};

/// The options of InitializeDistributed.
struct DistributedOptions
{
    DistributedBackend backend = DistributedBackend::Auto; ///< Any value but Auto overrides LOCKSTEP_BACKEND.
};

/// Joins the job that a launcher started, and returns the communicator of all its ranks. Without a launcher, the job
/// has one rank. Every rank must join. The function may be called again, and after the program's own MPI_Init.
CNTK_API DistributedCommunicatorPtr InitializeDistributed();

/// Works like the overload above with a chosen back end. Throws, giving the reason, if that back end is not available.
CNTK_API DistributedCommunicatorPtr InitializeDistributed(const DistributedOptions& options);

/// This is CNTK's name for InitializeDistributed, and so need not use MPI. The arguments have no effect: gradients are
/// always sent in buckets, and DataParallelOptions can compress them.
CNTK_API DistributedCommunicatorPtr MPICommunicator(size_t packThresholdSizeInBytes = 32768,
                                                    bool useFP16AllReduce = false);

/// Runs `work` on each of `count` ranks of a new job within this process, and returns when all have finished. The ranks
/// are threads that take turns in rank order, from one collective to the next. Each starts with a copy of the caller's
/// seeds and settings, and must create its own models, learners and readers. If a rank fails, the first exception is
/// rethrown.
CNTK_API void RunWorkers(size_t count, const std::function<void()>& work);

/// Runs `work` on all the launched ranks if the back end is serial, and otherwise calls it once.
CNTK_API void RunWorkers(const std::function<void()>& work);

/// Returns the caller's rank, from 0. Joins the job first if necessary, as InitializeDistributed does.
CNTK_API size_t WorkerRank();

/// Returns the number of ranks (the world size). Joins the job first if necessary.
CNTK_API size_t WorkerCount();

/// Returns the caller's rank among those on the same host, from 0. Joins the job first if necessary.
CNTK_API size_t LocalWorkerRank();

/// Some consecutive samples or sequences of a minibatch.
struct WorkerShare
{
    size_t first; ///< The index of the first.
    size_t count; ///< How many there are, which may be 0.
};

/// Returns which samples the caller should feed of a minibatch that has `count` over all ranks. If the minibatch
/// consists of sequences, both the argument and the result count those. In exact training the share consists of whole
/// parts, so call this after creating the distributed learner. Joins the job first if necessary.
CNTK_API WorkerShare ShareOfWorker(size_t count);

/// Returns the bytes that this rank has sent to others since joining, not counting message headers or subgroups.
CNTK_API size_t BytesSentByWorker();
} // namespace CNTK
