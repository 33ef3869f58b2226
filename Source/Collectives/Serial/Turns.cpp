#include "Collectives/Serial/Turns.h"

#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Collectives/Ending.h"

#include <algorithm>
#include <utility>

namespace lockstep
{
class Turns::SerialLink final : public Link
{
public:
    SerialLink(std::shared_ptr<Turns> turns, size_t rank) : Link(rank, turns->m_seats.size()), m_turns(std::move(turns))
    {
    }

    void Exchange(std::span<const Transfer> transfers, const WaitContext& wait) override
    {
        m_turns->Exchange(Rank(), transfers, wait);
    }

    void ExpectTimeout(Seconds timeout) override
    {
        const std::scoped_lock lock(m_turns->m_mutex);
        m_turns->m_expectedTimeout = std::min(m_turns->m_expectedTimeout, timeout);
    }

    void Leave() override { m_turns->Leave(Rank()); }
    bool AllowsBackground() const override { return false; }

private:
    std::shared_ptr<Turns> m_turns;
};

void Turns::Failure::Blame(size_t count) const
{
    CurrentWorker().rank = rank;
    CurrentWorker().count = count;
}

Turns::Turns(size_t count) : m_seats(count), m_expectedTimeout(DefaultTimeout())
{
    for (Seat& seat : m_seats)
        seat.pending.resize(count);
    PassTurn();
}

std::shared_ptr<Link> Turns::LinkOf(size_t rank)
{
    return std::make_shared<SerialLink>(shared_from_this(), rank);
}

void Turns::AwaitTurn(size_t rank, std::unique_lock<std::mutex>& lock)
{
    m_seats[rank].turn.wait(lock, [&] { return m_seats[rank].state == State::Running; });
}

void Turns::Begin(size_t rank)
{
    std::unique_lock lock(m_mutex);
    AwaitTurn(rank, lock);
}

// Unless its holder is still running.
void Turns::PassTurn()
{
    if (m_holder && m_seats[*m_holder].state == State::Running)
        return;
    m_holder.reset();
    const auto next = std::ranges::find(m_seats, State::Ready, &Seat::state);
    if (next == m_seats.end())
        return;
    m_holder = static_cast<size_t>(next - m_seats.begin());
    next->state = State::Running;
    next->running = {};
    next->turn.notify_one();
}

void Turns::FailWait(Seat& seat, std::string error)
{
    seat.error = std::move(error);
    std::ranges::fill(seat.pending, nullptr);
    seat.pendingCount = 0;
    seat.state = State::Ready;
}

void Turns::FailWaitsFor(size_t rank)
{
    m_seats[rank].hasLeft = true;
    for (Seat& seat : m_seats)
        if (seat.pending[rank] && seat.wait)
            FailWait(seat, seat.wait->AbsenceMessage(rank));
}

void Turns::Exchange(size_t rank, std::span<const Transfer> transfers, const WaitContext& wait)
{
    std::unique_lock lock(m_mutex);
    Seat& own = m_seats[rank];
    for (const Transfer& transfer : transfers)
        if (m_seats[transfer.peer].hasLeft)
            throw std::runtime_error(wait.AbsenceMessage(transfer.peer));

    for (const Transfer& transfer : transfers)
    {
        Seat& peer = m_seats[transfer.peer];
        if (const Transfer* mirror = std::exchange(peer.pending[rank], nullptr))
        {
            std::ranges::copy(transfer.outgoing, mirror->incoming.begin());
            std::ranges::copy(mirror->outgoing, transfer.incoming.begin());
            if (--peer.pendingCount == 0)
                peer.state = State::Ready;
            continue;
        }
        own.pending[transfer.peer] = &transfer;
        ++own.pendingCount;
    }
    own.state = own.pendingCount == 0 ? State::Ready : State::Waiting;
    own.wait = wait;
    own.lastTurn = own.running;
    PassTurn();
    AwaitTurn(rank, lock);
    own.wait.reset();
    if (!own.error.empty())
        throw std::runtime_error(own.error);
}

void Turns::Leave(size_t rank)
{
    const std::scoped_lock lock(m_mutex);
    FailWaitsFor(rank);
    PassTurn();
}

void Turns::End(size_t rank, const std::exception_ptr& failure)
{
    const std::scoped_lock lock(m_mutex);
    if (!m_failure.error)
        m_failure = {failure, rank};
    m_seats[rank].state = State::Ended;
    FailWaitsFor(rank);
    PassTurn();
    m_ended.notify_one();
}

std::vector<size_t> Turns::Awaited(const Seat& seat, State state) const
{
    std::vector<size_t> ranks;
    for (size_t rank = 0; rank < m_seats.size(); ++rank)
        if (seat.pending[rank] && m_seats[rank].state == state)
            ranks.push_back(rank);
    return ranks;
}

// In a real job the workers would run at once, so each turn has the whole timeout. When it has used that up, the others
// go on without it, to find out whether and where they need it.
void Turns::Watch(Seconds elapsed)
{
    std::optional<Seconds> timeout;
    for (Seat& seat : m_seats)
    {
        seat.running += elapsed;
        if (seat.wait)
            timeout = std::min(timeout.value_or(seat.wait->timeout), seat.wait->timeout);
    }
    const WaitContext shortest{timeout.value_or(m_expectedTimeout), "its turn"};
    if (m_holder)
    {
        const Seconds running = m_seats[*m_holder].running;
        const bool isAwaited = std::ranges::any_of(
            m_seats, [](const Seat& seat) { return seat.state == State::Ready || seat.state == State::Waiting; });
        if (isAwaited && running >= shortest.FirstWarning() && running - elapsed < shortest.FirstWarning())
            Log(CNTK::TraceLevel::Warning,
                shortest.WarningMessage(shortest.FirstWarning(), NameRanks({&*m_holder, 1})));
        if (running >= shortest.timeout)
            m_holder.reset();
        return PassTurn();
    }

    const bool isDeadlock = std::ranges::count(m_seats, State::Running, &Seat::state) == 0;
    for (Seat& seat : m_seats)
    {
        if (seat.state != State::Waiting || !seat.wait)
            continue;
        const WaitContext& wait = *seat.wait;
        const std::vector<size_t> late = Awaited(seat, isDeadlock ? State::Waiting : State::Running);
        if (isDeadlock && !late.empty())
            FailWait(seat, fmt::format("every worker is waiting for another, and this one in {} for {}",
                                       wait.Occasion(), NameRanks(late)));
        else if (std::ranges::any_of(
                     late, [&](size_t rank) { return m_seats[rank].running >= seat.lastTurn + wait.timeout; }))
        {
            FailWait(seat, wait.TimeoutMessage(NameRanks(late)));
            if (!m_timeout.error)
                m_timeout = {std::make_exception_ptr(std::runtime_error(seat.error)),
                             static_cast<size_t>(&seat - m_seats.data())};
        }
    }
    PassTurn();
}

Turns::Failure Turns::Supervise()
{
    // Time is counted in ticks, so that a stop in a debugger is not held against the worker.
    constexpr Seconds tick(0.02);
    constexpr Seconds grace(5);
    std::unique_lock lock(m_mutex);
    const auto haveEnded = [&] {
        return std::ranges::all_of(m_seats, [](const Seat& seat) { return seat.state == State::Ended; });
    };
    for (Seconds stranded{}; !m_ended.wait_for(lock, tick, haveEnded);)
    {
        Watch(tick);
        const Failure& failure = m_failure.error ? m_failure : m_timeout;
        stranded = failure.error && !m_holder ? stranded + tick : Seconds();
        if (stranded <= grace)
            continue;
        failure.Blame(m_seats.size());
        EndJobWith(failure.error);
    }
    return m_failure;
}
} // namespace lockstep
