// Synchronized batch normalization: the sums over the ranks in the middle of a pass.
#pragma once

#include "Distributed/ProcessGroup.h"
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

    /// Sets the ranks to sum over. A group without peers, as in a warm-up, exchanges nothing.
    void SetGroup(ProcessGroup group) { m_group = std::move(group); }

    /// Begins a pass on a rank with samples. `isHandFed` says that the samples do not come from a reader.
    void Begin(const Executable& executable, bool isHandFed);

    /// Runs all the steps of the plan.
    void Run(Invocation& invocation);

    /// Ends a pass, after the running statistics have been stored. Ranks without samples get a copy of them.
    void End();

    /// Takes part in one pass of the other ranks, on a rank without samples. `positions` may be null.
    void Assist(SamplePositions* positions);

    /// Takes part in the other ranks' passes until all ranks have reached the update.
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

    void ExchangeReports(const Report& own);
    void AddZeros(SamplePositions* positions);

    ProcessGroup m_group;
    std::vector<Variable> m_graph;
    std::vector<Report> m_reports;
    std::optional<size_t> m_leader; // The first rank with samples. It is set only if some other rank has none.
    std::vector<Sum> m_sums;
    std::vector<size_t> m_targets; // The running statistics, as indices into the graph.
    Workspace m_zeros;
};
} // namespace lockstep
