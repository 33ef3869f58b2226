#include "Tools/Host.h"

#include "Lockstep/Workers.h"
#include "Tools/Reaper.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>

namespace lockstep::tools
{
namespace
{
int TopologyOf(size_t core, const char* property)
{
    int number = 0;
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", core, property)) >> number;
    return number;
}

bool IsOwnAddress(const std::string& text)
{
    in_addr address{};
    ifaddrs* interfaces = nullptr;
    if (inet_pton(AF_INET, text.c_str(), &address) != 1 || getifaddrs(&interfaces) != 0)
        return false;
    bool isOwn = false;
    for (const ifaddrs* next = interfaces; next && !isOwn; next = next->ifa_next)
        isOwn = next->ifa_addr && next->ifa_addr->sa_family == AF_INET &&
                reinterpret_cast<const sockaddr_in*>(next->ifa_addr)->sin_addr.s_addr == address.s_addr;
    freeifaddrs(interfaces);
    return isOwn;
}
} // namespace

std::optional<std::string> FromEnvironment(const std::string& variable)
{
    const char* value = std::getenv(variable.c_str());
    return value && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::string OwnHostName()
{
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

std::filesystem::path LibraryFolder()
{
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&CNTK::WorkerCount), &library);
    return std::filesystem::path(library.dli_fname).parent_path();
}

bool IsThisHost(const std::string& name)
{
    const std::string own = OwnHostName();
    return name == "localhost" || name == own || own.starts_with(name + '.') || name.starts_with(own + '.') ||
           IsOwnAddress(name);
}

std::vector<size_t> UsableCores()
{
    cpu_set_t mask{};
    sched_getaffinity(0, sizeof mask, &mask); // The mask stays empty on a host with more cores than it has bits.
    std::vector<std::tuple<int, int, size_t>> places;
    for (size_t core = 0; core < CPU_SETSIZE; ++core)
        if (CPU_ISSET(core, &mask))
            places.emplace_back(TopologyOf(core, "physical_package_id"), TopologyOf(core, "core_id"), core);
    std::ranges::sort(places);
    std::vector<size_t> cores(places.size());
    std::ranges::transform(places, cores.begin(), [](const auto& place) { return std::get<size_t>(place); });
    return cores;
}

std::vector<size_t> ShareOfCores(const std::vector<size_t>& cores, size_t localRank, size_t localWorkers)
{
    if (localRank >= localWorkers)
        return {};
    const auto first = cores.begin() + static_cast<ptrdiff_t>(localRank * cores.size() / localWorkers);
    return {first, first + static_cast<ptrdiff_t>(cores.size() / localWorkers)};
}

size_t FreePort()
{
    const int probe = CheckSyscall(socket(AF_INET, SOCK_STREAM, 0), "socket");
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    CheckSyscall(bind(probe, reinterpret_cast<sockaddr*>(&address), size), "cannot find a free port on loopback");
    CheckSyscall(getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
    close(probe);
    return ntohs(address.sin_port);
}
} // namespace lockstep::tools
