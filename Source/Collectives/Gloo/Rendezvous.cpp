// The rendezvous that connects a job's processes over Gloo, for launchers that do not provide MPI.

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Collectives/Gloo/GlooLink.h"
#include "Collectives/Gloo/Store.h"
#include "Collectives/LinkCollectives.h"

#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/tcp/device.h>

#include <fcntl.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <set>
#include <thread>

namespace lockstep
{
namespace
{
constexpr const char* Loopback = "127.0.0.1";

// Returns the first host of Slurm's node list. For "gpu[03-07,09],cpu1", that is "gpu03".
std::string FirstSlurmHost()
{
    const std::string hosts = TextSetting("SLURM_STEP_NODELIST", "");
    const size_t end = hosts.find_first_of("[,");
    if (end == std::string::npos || hosts[end] == ',')
        return hosts.substr(0, end);
    const size_t rest = hosts.find(']') + 1;
    return hosts.substr(0, end) + hosts.substr(end + 1, hosts.find_first_of("-,]", end) - end - 1) +
           hosts.substr(rest, hosts.find_first_of("[,", rest) - rest);
}

uint16_t MasterPort(const Launch& launch)
{
    const std::optional<double> port = NumberSetting("MASTER_PORT");
    // The port is derived from the job id, and lies below Linux's ephemeral ports.
    if (!port && !launch.jobId.empty())
        return static_cast<uint16_t>(20000 + std::hash<std::string>()(launch.jobId) % 12000);
    if (!port || *port < 1 || *port > 65535 || *port != std::floor(*port))
        ThrowInvalidArgument("{} says that there are {} workers, but MASTER_PORT is {}: set it to a free port of rank "
                             "0's host, or start the job with `lockstep run`",
                             launch.countVariable, launch.count, TextSetting("MASTER_PORT", "not set"));
    return static_cast<uint16_t>(*port);
}

std::string MasterHost(const Launch& launch)
{
    const std::string host = TextSetting("MASTER_ADDR", FirstSlurmHost());
    if (host.empty())
        ThrowInvalidArgument("{} says that there are {} workers, but MASTER_ADDR is not set: set it to rank 0's host, "
                             "or start the job with `lockstep run`",
                             launch.countVariable, launch.count);
    return host;
}

std::set<int> OpenSockets()
{
    std::set<int> sockets;
    std::error_code ignored;
    for (const std::filesystem::directory_entry& file : std::filesystem::directory_iterator("/proc/self/fd", ignored))
        if (file.is_socket(ignored))
            sockets.insert(std::stoi(file.path().filename()));
    return sockets;
}

// Adapts StoreClient to Gloo's store interface. Each attempt of a job uses its own key prefix, because torchrun's store
// survives a restart.
class JobStore final : public gloo::rendezvous::Store
{
public:
    JobStore(StoreClient& client, size_t rank, const WaitContext& wait) : m_client(client), m_wait(wait)
    {
        m_prefix = fmt::format("/lockstep/{}/", TextSetting("TORCHELASTIC_RESTART_COUNT", "0"));
        m_attempt = m_client.Increment(fmt::format("{}joins/{}", m_prefix, rank));
        m_prefix += fmt::format("{}/", m_attempt);
    }

    int64_t Attempt() const { return m_attempt; }

    /// Publishes `own`, and returns the text that each rank has published. `hint` is added to the warning or error that
    /// names the late ranks.
    std::vector<std::string> AllGather(size_t rank, size_t size, const std::string& own, const std::string& hint)
    {
        const auto keyOf = [&](size_t peer) { return fmt::format("{}arrived/{}", m_prefix, peer); };
        m_client.Set(keyOf(rank), own);
        std::vector<size_t> late(size);
        std::iota(late.begin(), late.end(), size_t{0});
        std::vector<std::string> texts(size);
        for (Waiter waiter(m_wait);; std::this_thread::sleep_for(PollingPeriod))
        {
            std::erase_if(late, [&](size_t peer) {
                return m_client.Has(keyOf(peer)) && (texts[peer] = m_client.Get(keyOf(peer)), true);
            });
            if (late.empty())
                return texts;
            if (waiter.IsReportDue())
                waiter.Report(FormatRanks(late) + hint);
        }
    }

    void set(const std::string& key, const std::vector<char>& data) override
    {
        m_client.Set(m_prefix + key, {data.begin(), data.end()});
    }

    std::vector<char> get(const std::string& key) override
    {
        wait({key});
        const std::string text = m_client.Get(m_prefix + key);
        return {text.begin(), text.end()};
    }

    // Each of Gloo's keys ends in the rank that sets it, so a missing key names the late rank.
    using Store::wait;
    void wait(const std::vector<std::string>& keys) override
    {
        Waiter waiter(m_wait);
        for (const std::string& key : keys)
            for (; !m_client.Has(m_prefix + key); std::this_thread::sleep_for(PollingPeriod))
                if (waiter.IsReportDue())
                    waiter.Report("rank " + key.substr(key.find('_') + 1));
    }

private:
    static constexpr std::chrono::milliseconds PollingPeriod{10};

    StoreClient& m_client;
    WaitContext m_wait;
    std::string m_prefix;
    int64_t m_attempt = 0;
};

// Checks that all workers agree on their number, and returns the address at which this worker should listen. That is
// the local address of its connection to rank 0. If that is a loopback address, as it can be on rank 0's host, it is
// replaced by the address that the other hosts used to reach rank 0.
std::string ExchangeAddresses(JobStore& store, const StoreClient& client, const Launch& launch, const std::string& hint)
{
    const size_t rank = launch.rank.value_or(0);
    const std::string count = fmt::format("{} ", launch.count);
    std::string address = launch.localCount == launch.count ? Loopback : client.OwnAddress();
    for (const std::string& text : store.AllGather(rank, launch.count, count + client.ServerAddress(), hint))
    {
        if (!text.starts_with(count))
            ThrowRuntimeError("the workers disagree on their number: {} is {} on rank {}, but {} on another",
                              launch.countVariable, launch.count, rank, text.substr(0, text.find(' ')));
        if (launch.localCount != launch.count && ResolvesToLoopback(address))
            address = text.substr(count.size());
    }
    return address;
}
} // namespace

std::shared_ptr<Link> ConnectOverGloo(const Launch& launch, const WaitContext& wait)
{
    const size_t rank = launch.rank.value_or(0);
    const bool isServed = TextSetting("TORCHELASTIC_USE_AGENT_STORE", "") == "True";
    const std::string host = launch.localCount == launch.count && !isServed ? Loopback : MasterHost(launch);
    const uint16_t port = MasterPort(launch);

    std::shared_ptr<void> server;
    std::string hint;
    if (rank == 0 && !isServed)
    {
        // Debian resolves a host's own name to 127.0.1.1, where other hosts could not reach the store.
        const bool isMeantForLoopback = host == "localhost" || host == "::1" || host.starts_with("127.");
        const bool hidesFromOtherHosts = !isMeantForLoopback && ResolvesToLoopback(host);
        server = ServeStore(host, port, hidesFromOtherHosts && launch.localCount);
        if (hidesFromOtherHosts && !launch.localCount)
            hint = fmt::format(" (here '{}' is a loopback address: for several hosts, set LOCAL_WORLD_SIZE or give "
                               "MASTER_ADDR as a number)",
                               host);
    }
    StoreClient client(host, port, wait);
    JobStore store(client, rank, wait);
    if (!isServed && store.Attempt() != 1)
        ThrowRuntimeError("two workers at {}:{} have rank {}: give each job a MASTER_PORT of its own, and each worker "
                          "a rank of its own",
                          host, port, rank);

    gloo::transport::tcp::attr listening(ExchangeAddresses(store, client, launch, hint).c_str());
    listening.iface = TextSetting("GLOO_SOCKET_IFNAME", "");

    // Gloo writes without MSG_NOSIGNAL, so a lost peer would kill this process with SIGPIPE and no message. A handler
    // that the program has installed is kept.
    if (const auto before = std::signal(SIGPIPE, SIG_IGN); before != SIG_DFL)
        static_cast<void>(std::signal(SIGPIPE, before));

    auto context = std::make_unique<gloo::rendezvous::Context>(static_cast<int>(rank), static_cast<int>(launch.count));
    context->setTimeout(
        std::chrono::ceil<std::chrono::milliseconds>(std::min<Seconds>(wait.timeout, std::chrono::minutes(1))));
    std::vector<int> sockets;
    try
    {
        const std::set<int> before = OpenSockets();
        std::shared_ptr<gloo::transport::Device> device = gloo::transport::tcp::CreateDevice(listening);
        context->connectFullMesh(store, device);
        std::ranges::set_difference(OpenSockets(), before, std::back_inserter(sockets));
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("Gloo cannot connect the workers: {}. GLOO_SOCKET_IFNAME chooses the network interface",
                          error.what());
    }
    // A child process would otherwise inherit the connections and keep them open, hiding this worker's death.
    for (const int socket : sockets)
        fcntl(socket, F_SETFD, FD_CLOEXEC);
    std::shared_ptr<Link> link = NewGlooLink(std::move(context), sockets);
    LinkCollectives(link).Barrier(wait); // Rank 0 must keep serving the store until every rank is connected.
    return link;
}
} // namespace lockstep
