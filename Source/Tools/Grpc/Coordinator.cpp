#include "Tools/Grpc/Coordinator.h"

#include "Base/Errors.h"
#include "Tools/Grpc/Channel.h"
#include "Tools/Grpc/LauncherPipe.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <set>

namespace lockstep::tools
{
namespace
{
// Beyond its window, a worker may have this much on the way in notices and credits.
constexpr size_t SlackBytes = size_t{4} << 20;

struct Site
{
    std::string name;
    std::string session{};
    size_t workers = 0;
    size_t firstRank = 0;
    size_t heldBytes = 0; // The cost of its packets that other sites have not acknowledged yet.
    size_t streams = 0;
    bool isReady = false;
    bool isGone = false;
    std::unique_ptr<Channel> channel{}; // Null until the site is admitted.

    bool IsPresent() const { return channel && !isGone; }
};

class Coordinator
{
public:
    explicit Coordinator(const CoordinatorOptions& options) : m_options(options)
    {
        for (const std::string& name : options.sites)
            m_sites.emplace_back(name);
    }

    std::string Serve(const Caller& caller, Stream& stream)
    {
        std::unique_lock lock(m_mutex);
        const auto site = std::ranges::find_if(
            m_sites, [&](const Site& known) { return std::ranges::count(caller.names, known.name) != 0; });
        if (std::string refusal =
                site == m_sites.end() ? "its certificate names none of the job's sites" : Admit(*site, caller);
            !refusal.empty())
        {
            NoteOnce(fmt::format("refused {}: {}", site == m_sites.end() ? "a caller" : "a caller as " + site->name,
                                 refusal));
            return refusal;
        }
        ++site->streams;
        site->channel->Run(stream, lock, [&](std::string bytes) { return Take(*site, std::move(bytes)); });
        --site->streams;
        return "";
    }

    // Returns once the launcher and all sites are done.
    void Run()
    {
        for (bool isDone = false; !isDone;)
        {
            pollfd input{STDIN_FILENO, POLLIN, 0};
            poll(&input, 1, m_endedAt ? 5 : 50);
            const std::scoped_lock lock(m_mutex);
            for (const std::string& line : LinesFromLauncher())
                TakeOwnLine(ControlLine(line));
            for (Site& site : m_sites)
                if (site.IsPresent() && site.channel->Silence() > m_options.hostTimeout)
                    Dismiss(site,
                            fmt::format("is lost: it has not answered for {:g} s", m_options.hostTimeout.count()));
            WatchJoining();
            isDone = m_endedAt &&
                     (std::ranges::none_of(m_sites,
                                           [](const Site& site) { return site.streams != 0 || site.IsPresent(); }) ||
                      AwakeClock::now() - *m_endedAt > m_options.hostTimeout);
        }
        if (!m_siteOfRank.empty())
            TellLauncher(fmt::format("note the coordinator has received {} bytes from the sites, and sent them {}",
                                     m_bytesIn, m_bytesOut));
    }

private:
    size_t JoinedWorkers() const
    {
        size_t workers = 0;
        for (const Site& site : m_sites)
            workers += site.workers;
        return workers;
    }

    std::vector<std::string> MissingSites() const
    {
        std::vector<std::string> names;
        for (const Site& site : m_sites)
            if (!site.channel)
                names.push_back(site.name);
        return names;
    }

    // Whoever holds a certificate can call any number of times, and must not be able to flood the log.
    void NoteOnce(const std::string& text)
    {
        if (m_notes.size() < 1000 && m_notes.insert(text).second)
            TellLauncher("note " + text);
    }

    // Returns why the caller is refused, or nothing.
    std::string Admit(Site& site, const Caller& caller)
    {
        const Greeting& greeting = caller.greeting;
        if (site.channel)
        {
            if (greeting.session.size() != site.session.size() ||
                CRYPTO_memcmp(greeting.session.data(), site.session.data(), site.session.size()) != 0)
                return fmt::format("the {} of {} has already been used, and admits only one `join`",
                                   m_options.files ? "certificate" : "invitation", site.name);
            if (site.isGone || site.streams > 8)
                return "the job has given this site up";
            TellLauncher(fmt::format("note {} has connected again", site.name));
            return "";
        }
        const size_t missing = m_options.workers - JoinedWorkers();
        if (greeting.resumes || greeting.session.empty() || greeting.workers == 0)
            return "it belongs to another job";
        if (m_isEnding)
            return "the job has ended";
        if (greeting.workers > missing)
            return fmt::format("the job has room for {} more of its {} workers, but the site brings {}", missing,
                               m_options.workers, greeting.workers);
        if (greeting.workers < missing && MissingSites().size() == 1)
            return fmt::format("it is the last site, so it must join with workers={}", missing);
        site.session = greeting.session;
        site.workers = greeting.workers;
        site.channel = std::make_unique<Channel>();
        Announce(fmt::format("note {} has joined with {} worker{}, which makes {} of {}", site.name, site.workers,
                             site.workers == 1 ? "" : "s", JoinedWorkers(), m_options.workers));
        return "";
    }

    // The packet counts against its sender, if it has one, until all of its recipients have acknowledged it.
    static Channel::Bytes Hold(std::string bytes, Site* sender, size_t cost)
    {
        if (!sender)
            return std::make_shared<const std::string>(std::move(bytes));
        sender->heldBytes += cost;
        return {new std::string(std::move(bytes)), [sender, cost](const std::string* held) {
                    sender->heldBytes -= cost;
                    delete held;
                }};
    }

    // Tells the coordinator's own launcher and those of the sites.
    void Announce(const std::string& line, Site* sender = nullptr, bool skipsSender = false)
    {
        if (sender || !skipsSender)
            TellLauncher(line);
        const Channel::Bytes packet = Hold(ControlPacket(line), sender, Packet{{}, {}, line}.Cost());
        for (Site& site : m_sites)
            if (site.IsPresent() && (!skipsSender || &site != sender))
                site.channel->Send(packet);
    }

    void Dismiss(Site& site, const std::string& what)
    {
        site.isGone = m_isEnding = true;
        site.channel->Close();
        const size_t end = site.firstRank + site.workers;
        const std::string ranks = m_siteOfRank.empty() ? ""
                                  : site.workers == 1  ? fmt::format(" (rank {})", site.firstRank)
                                                       : fmt::format(" (rank {} to {})", site.firstRank, end - 1);
        Announce(fmt::format("lost {} {} {}{} {}", site.firstRank, end, site.name, ranks, what));
        if (site.channel->Silence() > m_options.hostTimeout)
            site.channel->Disconnect();
    }

    bool IsRankOf(size_t rank, const Site& site) const
    {
        return rank < m_siteOfRank.size() && m_siteOfRank[rank] == &site;
    }

    bool Take(Site& site, std::string bytes)
    {
        const std::optional<Packet> packet = Packet::Parse(bytes);
        if (site.isGone)
            return true;
        if (site.heldBytes > site.workers * (WindowBytes + SlackBytes))
        {
            NoteOnce(fmt::format("{} sends more than its window allows, so its connection is closed", site.name));
            return false;
        }
        m_bytesIn += bytes.size();
        if (packet && packet->header.kind == Packet::Kind::Control)
            TakeLine(site, ControlLine(packet->payload));
        else if (packet && IsRankOf(packet->header.sender, site))
            Relay(site, *packet, bytes);
        else
            NoteOnce(fmt::format("dropped a packet of {} that is malformed or claims another site's rank", site.name));
        return true;
    }

    void Relay(Site& sender, const Packet& packet, std::string& bytes)
    {
        std::set<Site*> recipients;
        for (const size_t rank : packet.recipients)
            if (rank < m_siteOfRank.size() && m_siteOfRank[rank] != &sender)
                recipients.insert(m_siteOfRank[rank]);
        const size_t cost = packet.Cost();
        const Channel::Bytes held = Hold(std::move(bytes), &sender, cost);
        for (Site* site : recipients)
            site->channel->Send(held);
        m_bytesOut += held->size() * recipients.size();
    }

    void TakeLine(Site& site, ControlLine line)
    {
        if (line.Kind() == "ready")
        {
            site.isReady = true;
            StartIfReady();
        }
        else if (line.Kind() == "signal")
            Announce(fmt::format("signal {} {}", line.Next(), site.name), &site, true);
        else if (line.Kind() == "bye")
            Dismiss(site, "has left the job");
        else if (const size_t rank = line.Next(); line.Kind() == "ended" && IsRankOf(rank, site))
            Announce(fmt::format("ended {} {}", rank, line.Rest()), &site);
        else
            NoteOnce(
                fmt::format("dropped a report of {} that is malformed or is about another site's rank", site.name));
    }

    void TakeOwnLine(ControlLine line)
    {
        if (line.Kind() == "ready")
        {
            m_settings = line.Rest();
            StartIfReady();
        }
        else if (line.Kind() == "signal")
            Announce(fmt::format("signal {} the coordinator", line.Next()), nullptr, true);
        else if (line.Kind() == "bye")
        {
            m_isEnding = true;
            m_endedAt = AwakeClock::now();
            const std::string cause = line.Rest();
            Announce(fmt::format("lost 0 {} {}", m_options.workers,
                                 cause.empty() ? "the coordinator has ended the job" : cause),
                     nullptr, true);
        }
    }

    void StartIfReady()
    {
        if (m_isEnding || !m_settings || JoinedWorkers() != m_options.workers ||
            std::ranges::any_of(m_sites, [](const Site& site) { return site.channel && !site.isReady; }))
            return;
        const std::string job =
            fmt::format("{} {} {}", m_options.workers, m_sites.size() - MissingSites().size(), *m_settings);
        m_settings.reset();
        m_siteOfRank.clear();
        TellLauncher("start 0 " + job);
        for (Site& site : m_sites)
        {
            if (!site.channel)
                continue;
            site.isReady = false;
            site.firstRank = m_siteOfRank.size();
            m_siteOfRank.insert(m_siteOfRank.end(), site.workers, &site);
            site.channel->Send(Hold(ControlPacket(fmt::format("start {} {}", site.firstRank, job)), nullptr, 0));
        }
    }

    void WatchJoining()
    {
        const std::chrono::duration<double> waited = AwakeClock::now() - m_startedAt;
        if (m_isEnding || JoinedWorkers() == m_options.workers || waited < std::min(m_nextWarning, m_options.timeout))
            return;
        const std::string missing = fmt::format("{} of {} workers, of {}", m_options.workers - JoinedWorkers(),
                                                m_options.workers, fmt::join(MissingSites(), ", "));
        m_isEnding = waited >= m_options.timeout;
        Announce(m_isEnding ? fmt::format("lost 0 0 timed out after {:g} s, waiting for {}", m_options.timeout.count(),
                                          missing)
                            : fmt::format("note still waiting after {:g} s for {}", m_nextWarning.count(), missing));
        m_nextWarning *= 4;
    }

    const CoordinatorOptions& m_options;
    std::mutex m_mutex; // Guards all members, including the channels.
    std::deque<Site> m_sites;
    std::vector<Site*> m_siteOfRank;       // Empty until the job starts.
    std::optional<std::string> m_settings; // Set while the coordinator's launcher is ready for an attempt.
    std::set<std::string> m_notes;
    size_t m_bytesIn = 0;
    size_t m_bytesOut = 0;
    bool m_isEnding = false;
    AwakeClock::time_point m_startedAt = AwakeClock::now();
    std::optional<AwakeClock::time_point> m_endedAt;
    std::chrono::duration<double> m_nextWarning{60};
};

// The lock lasts until the process ends. It keeps another coordinator from replacing invitations that are still good.
void ReserveFolder(const std::filesystem::path& folder)
{
    if (create_directories(folder))
        chmod(folder.c_str(), S_IRWXU);
    if (flock(open(folder.c_str(), O_RDONLY | O_CLOEXEC), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        ThrowRuntimeError("another coordinator has its invitations in '{}': give this one invitations=FOLDER",
                          folder.string());
}
} // namespace

void Coordinate(const CoordinatorOptions& options)
{
    const IssuedCredentials issued =
        options.files ? IssuedCredentials{ReadCredentials(*options.files), {}} : IssueCredentials(options.sites);
    static Coordinator coordinator(options); // The server's threads use it until the process ends.
    const size_t bufferBytes = (size_t{128} << 20) + options.workers * WindowBytes;
    const size_t port = Listen(options.address, issued.coordinator, bufferBytes,
                               [](const Caller& caller, Stream& stream) { return coordinator.Serve(caller, stream); });
    if (!issued.sites.empty())
        ReserveFolder(options.invitations);
    for (const auto& [site, credentials] : issued.sites)
        WriteInvitation(options.invitations / (site + ".invite"), site, credentials);
    TellLauncher(fmt::format("listening {}", port));
    coordinator.Run();
    std::_Exit(EXIT_SUCCESS);
}
} // namespace lockstep::tools
