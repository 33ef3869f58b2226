// Workers in one process, of which only one runs at a time: the lowest rank that is not waiting for a message.
#pragma once

#include "Collectives/Link.h"

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace lockstep
{
class SerialScheduler : public std::enable_shared_from_this<SerialScheduler>
{
public:
    explicit SerialScheduler(size_t count);

    std::shared_ptr<Link> LinkOf(size_t rank);

    // A worker's thread calls these around its work.
    void Begin(size_t rank);
    void End(size_t rank, const std::exception_ptr& failure);

    struct Failure
    {
        std::exception_ptr error;
        size_t rank = 0;

        /// Makes the process's messages carry that rank.
        void SetLogRank(size_t count) const;
    };

    /// Keeps the deadlines until every worker has ended, and returns the first failure. A late worker cannot be
    /// stopped, so if it stays away once the others have given up on it, this ends the process.
    Failure Supervise();

private:
    class SerialLink;

    enum class State : uint8_t
    {
        Ready,
        Running,
        Waiting,
        Ended,
    };

    struct WorkerState
    {
        State state = State::Ready;
        bool hasLeft = false;
        Seconds running{};
        Seconds lastTurn{};
        std::optional<WaitContext> wait;      // While in an exchange.
        std::vector<const Transfer*> pending; // By peer.
        size_t pendingCount = 0;
        std::string error;
        std::condition_variable turn;
    };

    void Exchange(size_t rank, std::span<const Transfer> transfers, const WaitContext& wait);
    void Leave(size_t rank);

    void AwaitTurn(size_t rank, std::unique_lock<std::mutex>& lock);
    void ScheduleNext();
    static void FailWait(WorkerState& worker, std::string error);
    void FailWaitsFor(size_t rank);
    std::vector<size_t> Awaited(const WorkerState& worker, State state) const;
    void CheckTimeouts(Seconds elapsed);

    std::mutex m_mutex;
    std::vector<WorkerState> m_workers;
    std::optional<size_t> m_runningRank;
    Failure m_failure;
    Failure m_timeout; // The first, which its worker may have caught.
    std::condition_variable m_ended;
    Seconds m_expectedTimeout;
};
} // namespace lockstep
