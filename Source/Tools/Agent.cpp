#include "Tools/Agent.h"

#include "Base/Drain.h"
#include "Tools/ErrorLog.h"
#include "Tools/Host.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <sstream>

namespace lockstep::tools
{
namespace
{
constexpr std::string_view ReportMark = "\x1elockstep-agent-1 ";
constexpr char Escape = '%';

void Send(AgentReport::Kind kind, size_t rank, int number)
{
    WriteError(fmt::format("{}{} {} {}\n", ReportMark, static_cast<int>(kind), rank, number));
}

std::optional<size_t> CountIn(const char* variable)
{
    return WholeNumber(FromEnvironment(variable).value_or(""));
}

// Returns the worker's place in the job, in the variables that torchrun would set. The result is empty under srun.
Environment PlaceUnderMpiexec()
{
    constexpr std::array names{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"};
    constexpr std::array openMpi{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                                 "OMPI_COMM_WORLD_LOCAL_SIZE"};
    constexpr std::array mpich{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};
    for (const auto& sources : {openMpi, mpich})
    {
        Environment place;
        for (size_t i = 0; i < names.size(); ++i)
            if (CountIn(sources[i]))
                place[names[i]] = FromEnvironment(sources[i]);
        if (place.size() == names.size())
            return place;
    }
    return {};
}

// Undoes the escaping of AgentCommand. Under mpiexec, it also gives the worker its place and a share of the cores.
Command WorkerCommand(const Words& arguments)
{
    if (arguments.empty())
        throw UsageError("`lockstep worker` is for `lockstep run` to start");
    Command command{arguments};
    for (std::string& word : command.words)
        word.erase(0, word.starts_with(Escape) ? 1 : 0);
    command.environment = PlaceUnderMpiexec();
    if (command.environment.empty())
        return command; // Under srun, Slurm has already chosen the cores.
    const auto number = [&](const char* name) {
        return WholeNumber(command.environment[name].value_or("")).value_or(0);
    };
    command.cores = ShareOfCores(UsableCores(), number("LOCAL_RANK"), number("LOCAL_WORLD_SIZE"));
    command.readsInput = number("RANK") == 0; // MPICH gives the other ranks an input that never ends.
    return command;
}

size_t OwnRank()
{
    for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"})
        if (const std::optional<size_t> rank = CountIn(variable))
            return *rank;
    return 0;
}
} // namespace

std::optional<AgentReport> TakeReport(std::string& line)
{
    const size_t start = line.find(ReportMark);
    int kind = 0;
    AgentReport report{};
    if (start == std::string::npos ||
        !(std::istringstream(line.substr(start + ReportMark.size())) >> kind >> report.rank >> report.number))
        return std::nullopt;
    report.kind = static_cast<AgentReport::Kind>(kind);
    line.erase(start);
    return report;
}

Words AgentCommand(const Words& program)
{
    Words words{std::filesystem::read_symlink("/proc/self/exe"), AgentSubcommand};
    words.reserve(words.size() + program.size());
    // Some words must be escaped: mpiexec reads ":" as the start of another program, and recognizes its own options,
    // such as --mca, anywhere on the command line.
    for (const std::string& word : program)
        words.push_back(word.empty() || word == ":" || word[0] == '-' || word[0] == Escape ? Escape + word : word);
    return words;
}

int RunAgent(const Words& arguments)
{
    const size_t rank = OwnRank();
    const bool isUnderMpiexec = !PlaceUnderMpiexec().empty();
    Children children;
    children.Start(WorkerCommand(arguments));
    Send(AgentReport::Kind::Started, rank, getpid());

    int status = 0;
    bool wasStopped = false;
    bool hasEnded = false;
    bool mayLeave = false;
    // As soon as one agent exits with a failure, mpiexec kills the others and drops their output. So after a failure
    // the agent stays until the launcher releases it, or until the grace period is over.
    TimePoint lingerUntil;
    while (children.AreActive() || (!mayLeave && Clock::now() < lingerUntil))
    {
        const Event event = children.Next();
        if (event.kind == Event::Kind::Line)
            WriteError(Tagged(event.line, rank));
        if (event.kind == Event::Kind::Ended)
        {
            hasEnded = true;
            status = ExitStatusOf(event.number);
            DrainOutputPipes(); // After the report, the launcher may kill mpiexec.
            Send(wasStopped ? AgentReport::Kind::WasStopped : AgentReport::Kind::Ended, rank, event.number);
            if (status != 0 || wasStopped)
                lingerUntil = Clock::now() + Seconds(CountIn(GraceVariable).value_or(0) + 3);
        }
        if (event.kind != Event::Kind::Signal)
            continue;
        children.SignalAndWake(event.number == EndNowSignal()       ? SIGKILL
                               : event.number == RelayedTermination ? SIGTERM
                                                                    : event.number);
        if (event.number == SIGUSR1 || event.number == SIGUSR2)
            continue;
        wasStopped = true;
        mayLeave = mayLeave || event.number == EndNowSignal() || (hasEnded && !isUnderMpiexec);
    }
    return status;
}
} // namespace lockstep::tools
