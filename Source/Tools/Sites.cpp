#include "Tools/Sites.h"

#include "Base/Elastic.h"
#include "Base/Sites.h"
#include "Tools/ErrorLog.h"
#include "Tools/Host.h"
#include "Tools/Parts.h"
#include "Tools/SiteJob.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>
#include <unistd.h>

namespace lockstep::tools
{
namespace
{
Words CertificateFilesFrom(const Keys& keys)
{
    Words files{keys.Text("certificate").value_or(""), keys.Text("key").value_or(""),
                keys.Text("authority").value_or("")};
    if (const auto missing = std::ranges::count(files, ""); missing != 0 && missing != 3)
        throw UsageError("to use your own certificates, give all of certificate=FILE, key=FILE and authority=FILE");
    return files;
}

Words SitesFrom(const Keys& keys, size_t workers, bool hasOwnCertificates)
{
    const std::string text = keys.Text("sites").value_or(std::to_string(workers));
    Words sites;
    if (!WholeNumber(text))
        boost::split(sites, text, boost::is_any_of(","));
    else if (hasOwnCertificates) // An authority may well have signed the certificates of others too.
        throw UsageError(
            "with your own certificates, list the names that the sites' certificates have: sites=NAME,NAME");
    else
        while (sites.size() < keys.Count("sites", 1, workers).value_or(workers))
            sites.push_back(fmt::format("site-{}", sites.size() + 1));
    return sites;
}

size_t WorkersFrom(const Keys& keys)
{
    if (keys.Text("workers").value_or("").find(':') != std::string::npos)
        throw UsageError("comm=grpc takes a number of workers, and no range: sites cannot come and go");
    return keys.Count("workers", 1, MostWorkersAtSites).value_or(1);
}

void PrintInvitations(const Coordination& coordination, size_t port)
{
    std::string host = coordination.listen.substr(0, coordination.listen.rfind(':'));
    const bool isInvited = coordination.certificateFiles[0].empty();
    std::string text = fmt::format("lockstep: listening on {}:{} for {} worker{}. {}\n", host, port,
                                   coordination.launch.workers, coordination.launch.workers == 1 ? "" : "s",
                                   coordination.starter ? "Starting the sites."
                                   : isInvited ? "Give each site its own invitation, which is a secret, to run:"
                                               : "Each site runs:");
    host = host == "0.0.0.0" || host == "[::]" ? OwnHostName() : host;
    const auto addCommand = [&](const std::string& proof) {
        if (!coordination.starter)
            text += fmt::format("  lockstep run mode=real comm=grpc join={}:{} {} -- PROGRAM\n", host, port, proof);
    };
    if (!isInvited)
        addCommand("certificate=FILE key=FILE authority=FILE");
    for (const std::string& site : isInvited ? coordination.sites : Words())
        addCommand("invite=" + InvitationOf(coordination, site).string());
    WriteError(text);
}

int RunSite(const Launch& launch, const Words& arguments)
{
    SiteJob job(arguments);
    std::optional<ControlLine> greeting = job.AwaitGreeting();
    const std::string socket = greeting ? greeting->Next<std::string>() : "";
    job.Spare(greeting ? greeting->Next<pid_t>() : 0);
    return job.Run(launch, "", [&](const SiteJob::Start& start) {
        std::vector<Command> commands = CommandsOf(launch);
        for (size_t rank = start.firstRank; Command & command : commands)
        {
            command.readsInput = rank == 0;
            command.environment["RANK"] = std::to_string(rank++);
            command.environment["WORLD_SIZE"] = std::to_string(start.workers);
            command.environment["MASTER_ADDR"] = command.environment["MASTER_PORT"] = std::nullopt;
            command.environment[GatewayVariable] = socket;
            command.environment[OwnDataVariable] =
                start.allowsOwnData && start.sites > 1 ? std::optional<std::string>("1") : std::nullopt;
            if (!FromEnvironment("LOCKSTEP_TIMEOUT"))
                command.environment.try_emplace("LOCKSTEP_TIMEOUT", fmt::format("{}", start.timeout));
        }
        return commands;
    });
}

bool IsRunnable(const std::string& program)
{
    Words folders{"."};
    if (program.find('/') == std::string::npos)
        boost::split(folders, FromEnvironment("PATH").value_or("/usr/bin:/bin"), boost::is_any_of(":"));
    return std::ranges::any_of(
        folders, [&](const std::filesystem::path& folder) { return access((folder / program).c_str(), X_OK) == 0; });
}

int JoinAsSite(const Keys& keys)
{
    RefuseKeys(keys, {"sites", "invitations", "data", "restarts"},
               "is a key of the coordinator, which sets it for all sites");
    const Words files = CertificateFilesFrom(keys);
    const std::string invitation = keys.Text("invite").value_or("");
    if (invitation.empty() == files[0].empty())
        throw UsageError("a site proves who it is either with invite=FILE, which the coordinator has written, or with "
                         "certificate=FILE key=FILE authority=FILE");
    Launch launch = CommonLaunchFrom(keys);
    launch.backend = "grpc";
    launch.workers = WorkersFrom(keys);
    launch.hosts = {{"localhost", launch.workers}};
    launch.program = keys.Program();
    if (launch.program.empty())
        throw UsageError("there is no program: put it after --, as in: join=HOST:PORT invite=FILE -- ./train");
    Words arguments{"join", AddressFrom(keys, "join", 1), std::to_string(launch.workers),
                    std::to_string(TimeFrom(keys, "hostTimeout", HostTimeoutVariable, DefaultHostTimeout).count()),
                    invitation};
    arguments.insert(arguments.end(), files.begin(), files.end());
    return RunInReaper([&] {
        // Joining would use up the invitations of all sites, so a program that cannot run gets its usual error alone.
        if (!IsRunnable(launch.program.front()))
            return RunOnce(launch).status;
        return RunSite(launch, arguments);
    });
}
} // namespace

std::string AddressFrom(const Keys& keys, const std::string& key, size_t lowestPort)
{
    const std::string address = keys.Text(key).value_or("");
    const size_t colon = address.rfind(':');
    const std::string host = address.substr(0, colon);
    const bool isIpv6 = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
    const size_t port =
        colon == std::string::npos ? SIZE_MAX : WholeNumber(address.substr(colon + 1)).value_or(SIZE_MAX);
    if (port < lowestPort || port > 65535 ||
        !(isIpv6 ? host.find_first_of("/ ") == std::string::npos : IsHostName(host)))
        throw UsageError(fmt::format("{0} is '{1}', but must be HOST:PORT, as in {0}={2}:7000", key, address,
                                     key == "listen" ? "0.0.0.0" : "example.org"));
    return address;
}

void RefuseKeys(const Keys& keys, const Words& refused, const char* reason)
{
    for (const std::string& key : refused)
        if (keys.Text(key))
            throw UsageError(fmt::format("{} {}", key, reason));
}

Coordination CoordinationFrom(const Keys& keys, size_t workers, Words sites)
{
    RequirePart("gRPC", "a job across sites");
    if (workers > MostWorkersAtSites)
        throw UsageError(fmt::format("a job across sites may have at most {} workers", MostWorkersAtSites));
    const Words files = CertificateFilesFrom(keys);
    if (sites.empty())
        sites = SitesFrom(keys, workers, !files[0].empty());
    for (const std::string& site : sites)
        if (!IsHostName(site) || site.size() > 64 || std::ranges::count(sites, site) > 1)
            throw UsageError(fmt::format("sites has '{}', but must be a number, or different names of letters, digits, "
                                         "'.', '-' and '_', as in sites=berlin,lyon",
                                         site));
    if (!files[0].empty())
        RefuseKeys(keys, {"invitations"}, "has no use with your own certificates");
    Coordination coordination{AddressFrom(keys, "listen", 0),
                              std::move(sites),
                              keys.Text("invitations").value_or("invitations"),
                              files,
                              keys.Choice("data", {"own", "same"}) != "same",
                              TimeFrom(keys, "timeout", "LOCKSTEP_TIMEOUT", 30 * 60),
                              TimeFrom(keys, "hostTimeout", HostTimeoutVariable, DefaultHostTimeout),
                              CommonLaunchFrom(keys)};
    coordination.launch.workers = workers;
    return coordination;
}

std::filesystem::path InvitationOf(const Coordination& coordination, const std::string& site)
{
    return coordination.invitations / (site + ".invite");
}

int RunCoordinator(const Coordination& coordination)
{
    Words arguments{"listen", coordination.listen, std::to_string(coordination.launch.workers),
                    std::to_string(coordination.hostTimeout.count()), coordination.invitations};
    arguments.insert(arguments.end(), coordination.certificateFiles.begin(), coordination.certificateFiles.end());
    arguments.push_back(std::to_string(coordination.timeout.count()));
    arguments.insert(arguments.end(), coordination.sites.begin(), coordination.sites.end());
    SiteJob job(arguments);
    if (std::optional<ControlLine> greeting = job.AwaitGreeting())
    {
        const size_t port = greeting->Next();
        PrintInvitations(coordination, port);
        if (coordination.starter)
            job.StartCompanion(coordination.starter(port));
    }
    return job.Run(coordination.launch,
                   fmt::format("{} {:d} {}", coordination.launch.restarts, coordination.allowsOwnData,
                               coordination.timeout.count()),
                   [](const SiteJob::Start& /*start*/) { return std::vector<Command>(); });
}

int RunOverGrpc(const Keys& keys)
{
    RequirePart("gRPC", "comm=grpc");
    if (keys.Text("backend") && keys.Text("comm"))
        throw UsageError("backend and comm mean the same: give one of them");
    if (keys.Choice("mode", {"sim", "real"}) == "sim" ||
        keys.Text("listen").has_value() == keys.Text("join").has_value())
        throw UsageError("comm=grpc needs mode=real, and either listen=HOST:PORT workers=N for the coordinator, or "
                         "join=HOST:PORT invite=FILE for a site");
    RefuseKeys(keys, {"hosts", "launcher", "port"},
               "has no use with comm=grpc, where each site joins by itself with join=HOST:PORT");
    if (keys.Text("join"))
        return JoinAsSite(keys);
    RefuseKeys(keys, {"invite"},
               "is a key of a site. To choose where the coordinator writes them, give invitations=FOLDER");
    if (!keys.Program().empty())
        throw UsageError("the coordinator runs no program: to train on this host too, also join from here as a site");
    if (!keys.Text("workers"))
        throw UsageError("the coordinator needs the number of workers at all sites together, as in workers=3");
    const Coordination coordination = CoordinationFrom(keys, WorkersFrom(keys));
    return RunInReaper([&] { return RunCoordinator(coordination); });
}
} // namespace lockstep::tools
