// The program lockstep-grpc, which `lockstep run comm=grpc` starts as the coordinator's server or as a site's gateway.
// It is the only one that loads gRPC or reads a secret.
//
//     lockstep-grpc listen|join ADDRESS WORKERS HOST_TIMEOUT INVITATIONS CERTIFICATE KEY AUTHORITY [TIMEOUT SITE...]
#include "Tools/Grpc/Coordinator.h"
#include "Tools/Grpc/Gateway.h"
#include "Tools/Grpc/LauncherPipe.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <csignal>

namespace
{
void PrepareProcess()
{
    // A scheduler signals every process of a job, and the workers need this one while they save their work.
    for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE})
        (void)std::signal(signal, SIG_IGN);

    const rlimit noCoreFile{}; // It would hold the keys.
    setrlimit(RLIMIT_CORE, &noCoreFile);
    rlimit files{}; // Each stranger's connection takes one, until its handshake fails or times out.
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    // Names should resolve as they do for other programs. And gRPC knows the variables of proxies only in lower case.
    setenv("GRPC_DNS_RESOLVER", "native", 0);
    for (const auto& [upper, lower] : {std::pair("HTTPS_PROXY", "https_proxy"), std::pair("NO_PROXY", "no_proxy")})
        if (const char* value = std::getenv(upper))
            setenv(lower, value, 0);
}
} // namespace

int main(int argc, char** argv)
{
    using namespace lockstep::tools;
    using Seconds = std::chrono::duration<double>;
    if (argc < 9)
    {
        std::fputs("lockstep-grpc is for `lockstep run comm=grpc` to start\n", stderr);
        return 2;
    }
    try
    {
        PrepareProcess();
        const std::vector<std::string> words(argv + 1, argv + argc);
        const size_t workers = std::stoul(words[2]);
        const Seconds hostTimeout(std::stod(words[3]));
        const auto files =
            words[5].empty() ? std::nullopt : std::optional(CredentialFiles{words[5], words[6], words[7]});
        if (words[0] == "join")
            RunGateway({words[1], workers, words[4], files, hostTimeout});
        const Seconds timeout(std::stod(words.at(8)));
        Coordinate({words[1], workers, {words.begin() + 9, words.end()}, words[4], files, timeout, hostTimeout});
    }
    catch (const std::exception& error)
    {
        TellLauncher(fmt::format("lost 0 {} {}", lockstep::MostWorkersAtSites, error.what()));
    }
    std::_Exit(EXIT_FAILURE); // gRPC's threads may be running.
}
