#include "Tools/Globus.h"

#include "Tools/ErrorLog.h"
#include "Tools/Host.h"
#include "Tools/PythonScript.h"
#include "Tools/Scratch.h"
#include "Tools/Sites.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace lockstep::tools
{
namespace
{
constexpr const char* EndpointsExample = "endpoints=4b116d3c-1703-4f8f-9f6f-39921e5864df:4";

bool IsUuid(std::string text)
{
    std::ranges::replace_if(text, [](unsigned char c) { return std::isxdigit(c) != 0; }, '0');
    return text == "00000000-0000-0000-0000-000000000000";
}

std::vector<Launch::Host> EndpointsFrom(const Keys& keys)
{
    const std::optional<std::string> list = keys.Text("endpoints");
    if (!list || keys.Choice("mode", {"sim", "real"}) == "sim")
        throw UsageError(fmt::format("comm=globus needs mode=real, and the endpoints' ids with their workers, as in {}",
                                     EndpointsExample));
    std::vector<Launch::Host> endpoints = ParseHosts(*list, "endpoints", EndpointsExample);
    for (const Launch::Host& endpoint : endpoints)
        if (!IsUuid(endpoint.name))
            throw UsageError(fmt::format("endpoints has '{}', which is not the id of an endpoint, as in {}. "
                                         "`globus-compute-endpoint list` shows it at the site",
                                         endpoint.name, EndpointsExample));
    if (const std::string total = std::to_string(WorkersOn(endpoints)); keys.Text("workers").value_or(total) != total)
        throw UsageError(
            fmt::format("workers is {}, but the endpoints have {}", keys.Text("workers").value_or(""), total));
    return endpoints;
}

// Returns the HOST:PORT at which the sites reach a coordinator that listens at `listen`, on the real `port`.
std::string AddressForSites(const std::string& listen, size_t port)
{
    const std::string host = listen.substr(0, listen.rfind(':'));
    return fmt::format("{}:{}", host == "0.0.0.0" || host == "[::]" ? OwnHostName() : host, port);
}

Command StarterCommand(const Keys& keys, const Coordination& coordination, const std::vector<Launch::Host>& endpoints,
                       const std::string& address)
{
    WriteError(
        fmt::format("lockstep: the sites will call {}. If they cannot reach that, give address=HOST:PORT\n", address));
    const char* const terminal = ttyname(STDIN_FILENO);
    Words words{terminal ? terminal : "", std::filesystem::read_symlink("/proc/self/exe"),
                keys.Text("folder").value_or(std::filesystem::current_path())};
    for (const Launch::Host& endpoint : endpoints)
        words.insert(words.end(),
                     {endpoint.name, std::to_string(endpoint.workers), InvitationOf(coordination, endpoint.name)});
    words.insert(words.end(), {"--", "mode=real", "comm=grpc", "join=" + address});
    for (const std::string key : {"grace", "hostTimeout", "timeout"})
        if (const std::optional<std::string> value = keys.Text(key))
            words.push_back(key + '=' + *value);
    words.emplace_back("--");
    words.insert(words.end(), keys.Program().begin(), keys.Program().end());
    Command command = PythonCommand("launch_globus.py", words);
    command.adviceIfMissing = ": " + AdviceOnPython("globus-compute-sdk");
    return command;
}
} // namespace

int RunOnGlobus(Keys keys)
{
    if (keys.Text("backend") && keys.Text("comm"))
        throw UsageError("backend and comm mean the same: give one of them");
    RefuseKeys(keys, {"hosts", "launcher", "port"}, "has no use with comm=globus: did you mean endpoints or listen?");
    const std::vector<Launch::Host> endpoints = EndpointsFrom(keys);
    if (keys.Program().empty())
        throw UsageError("there is no program: put it after --, as in: endpoints=ID:4 -- ./train");
    Words sites(endpoints.size());
    std::ranges::transform(endpoints, sites.begin(), &Launch::Host::name);
    keys.SetDefault("listen", "0.0.0.0:0");
    Coordination coordination = CoordinationFrom(keys, WorkersOn(endpoints), sites);
    const std::string address = keys.Text("address") ? AddressFrom(keys, "address", 1) : "";
    coordination.starter = [&](size_t port) {
        return StarterCommand(keys, coordination, endpoints,
                              address.empty() ? AddressForSites(coordination.listen, port) : address);
    };
    return RunInReaper([&] {
        const TemporaryFolder folder;
        coordination.invitations = folder.Path();
        return RunCoordinator(coordination);
    });
}
} // namespace lockstep::tools
