#include "Tools/Mpiexec.h"

#include "Tools/Build.h"
#include "Tools/Host.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

namespace lockstep::tools
{
namespace
{
// Returns the file that exec would run for `program`, or an empty path.
std::filesystem::path FindProgram(std::string_view program)
{
    Words folders;
    boost::split(folders, FromEnvironment("PATH").value_or("/usr/bin"), boost::is_any_of(":"));
    for (const std::filesystem::path folder : folders)
        if (std::filesystem::path file = folder / program; access(file.c_str(), X_OK) == 0)
            return file;
    return {};
}

bool IsScript(const std::filesystem::path& file)
{
    std::ifstream text(file);
    return text.get() == '#' && text.get() == '!';
}

void Append(Command& command, const Words& words)
{
    command.words.insert(command.words.end(), words.begin(), words.end());
}

// Returns a path to the loopback module. The path goes through /proc, because LD_PRELOAD cannot hold a path with a
// space or a colon.
std::string LoopbackModule()
{
    static const int file = [] {
        const std::filesystem::path path = LibraryFolder() / LOCKSTEP_LOOPBACK_MODULE;
        return CheckSyscall(open(path.c_str(), O_RDONLY | O_CLOEXEC), path.c_str());
    }();
    return fmt::format("/proc/{}/fd/{}", getpid(), file);
}

// Keeps mpiexec's own sockets on loopback. Returns the value of LD_PRELOAD for the workers.
std::string PreloadLoopbackModule(Command& mpiexec)
{
    std::string preloaded = FromEnvironment("LD_PRELOAD").value_or("");
    mpiexec.environment["LD_PRELOAD"] = LoopbackModule() + ' ' + preloaded;
    return preloaded;
}

// `localhost` is what a list of several hosts calls this one, if the user gave a loopback name.
std::string HostList(const Launch& launch, const std::string& localhost)
{
    if (launch.IsOnThisHost())
        return fmt::format("localhost:{}", launch.workers);
    Words hosts;
    for (const Launch::Host& host : launch.hosts)
    {
        const bool isLoopback = host.name == "localhost" || host.name == "127.0.0.1";
        hosts.push_back(fmt::format("{}:{}", isLoopback ? localhost : host.name, host.workers));
    }
    return fmt::format("{}", fmt::join(hosts, ","));
}

// Other hosts get only the variables that Open MPI is told to export.
void ExportVariables(Command& mpiexec)
{
    std::set<std::string> names;
    for (const auto& [name, value] : ExportedVariables())
        names.insert(name);
    for (const auto& [name, value] : mpiexec.environment)
        if (value)
            names.insert(name);
    for (const std::string& name : names)
        Append(mpiexec, {"-x", name});
}

void AddOpenMpiOptions(Command& mpiexec, const Launch& launch)
{
    Append(mpiexec, {"--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--map-by", "slot"});
    // Open MPI 5 holds back an unfinished line, and then joins it to the next output of any rank or stream.
    if (ThisBuild().hasOpenMpi5)
        Append(mpiexec, {"--output", ":raw"});
    ExportVariables(mpiexec);
    if (launch.IsOnThisHost())
    {
        // ptl is PMIx's server, which Open MPI 5 would otherwise bind to the address of another interface.
        Append(mpiexec, {"-x", "LD_PRELOAD=" + PreloadLoopbackModule(mpiexec), "--mca", "pml", "ob1", "--mca", "btl",
                         "self,vader", "--mca", "ptl_base_if_include", "lo"});
        mpiexec.environment["PMIX_MCA_ptl_base_if_exclude"] = std::nullopt;
        if (launch.workers > UsableCores().size())
            Append(mpiexec, {"--mca", "mpi_yield_when_idle", "1"});
    }
    Append(mpiexec, {"--host", HostList(launch, "localhost")});
}

// MPICH exports every variable by itself. Its network is UCX or libfabric, depending on how it was built.
void AddMpichOptions(Command& mpiexec, const Launch& launch)
{
    Append(mpiexec, {"-bind-to", "none"});
    if (launch.IsOnThisHost())
        Append(mpiexec, {"-launcher", "fork", "-genv", "LD_PRELOAD", PreloadLoopbackModule(mpiexec), "-genv", "UCX_TLS",
                         "self,sm", "-genv", "FI_PROVIDER", "tcp", "-genv", "FI_TCP_IFACE", "lo"});
    // The other hosts connect to mpiexec by the name that its host has in the list.
    Append(mpiexec, {"-hosts", HostList(launch, OwnHostName())});
}
} // namespace

std::string MpiexecProgram()
{
    const std::string_view own = ThisBuild().mpiexec;
    return std::string(IsScript(FindProgram("mpiexec")) || FindProgram(own).empty() ? "mpiexec" : own);
}

void AddMpiexec(Command& command, const Launch& launch)
{
    command.words = {MpiexecProgram()};
    (ThisBuild().hasOpenMpi ? AddOpenMpiOptions : AddMpichOptions)(command, launch);
    Append(command, {"-n", std::to_string(launch.workers)});
}
} // namespace lockstep::tools
