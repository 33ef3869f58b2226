// Synchronized batch normalization: the sums over the ranks in the middle of a pass.
#pragma once

#include "Distributed/Communicators/Communicator.h"
#include "Distributed/SamplePositions.h"
#include "Execution/Invocation/Invocation.h"

namespace lockstep
{
/// A rank without samples runs no plan. It learns the sizes of the sums from a rank that does, adds zeros to them, and
/// then copies that rank's running statistics.
class SyncBatchNorm
{
public:
    /// `graph` is every variable of the trainer, in the same order on all ranks.
    SyncBatchNorm(std::vector<Variable> graph, const DeviceDescriptor& device);

    /// While it has no peers, as in a warm-up, nothing is exchanged.
    void SetGroup(ProcessGroup group) { m_group = std::move(group); }

    /// Begins a pass on a rank with samples.
    void Begin(const Executable& executable, bool isHandFed);

    /// Runs all the steps of the plan.
    void Run(Invocation& invocation);

    /// Once the running statistics have been stored.
    void End();

    /// Takes part in one pass of the others. `positions` may be null.
    void Assist(SamplePositions* positions);

    /// Takes part in their passes until all have reached the update.
    void Settle(SamplePositions* positions);

private:
    enum class State : size_t // NOLINT(performance-enum-size): a Report has no padding
    {
        Busy,
        BusyAndHandFed,
        Idle,
        Settled,
    };

    struct Report
    {
        State state;
        size_t sums;
        size_t targets;
        size_t digest;

        bool IsBusy() const { return state == State::Busy || state == State::BusyAndHandFed; }
    };

    struct Sum
    {
        size_t count;
        size_t reduceType;
    };

    void Meet(const Report& own);
    void AddZeros(SamplePositions* positions);

    ProcessGroup m_group;
    std::vector<Variable> m_graph;
    std::vector<Report> m_reports;
    std::optional<size_t> m_leader; // The first rank with samples, if another has none.
    std::vector<Sum> m_sums;
    std::vector<size_t> m_targets; // The running statistics, by their places in the graph.
    Workspace m_zeros;
};
} // namespace lockstep
