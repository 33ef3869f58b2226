#include "BrainScript/Actions/Program.h"

#include "BrainScript/Actions/Context.h"
#include "BrainScript/Actions/OutputFile.h"

#include <fmt/ranges.h>

namespace lockstep::brainscript
{
namespace
{
constexpr const char* ProgramHelp = R"(Run a config of CNTK's
Usage: cntk configFile=FILE [name=value ...]
       mpiexec -n 4 cntk configFile=FILE parallelTrain=true

Files and settings apply from left to right, so the last one wins. A block in [ ] is merged into the earlier one, as
in "train=[SGD=[maxEpochs=3]]". Some settings:
  command           the blocks to run, as in train:test
  currentDirectory  the working folder
  deviceId          auto, cpu or the number of a GPU
  makeMode          false to train afresh rather than go on from the last saved epoch
  stderr            a file for the log
  traceLevel        1 to log the minibatches too
)";

std::string ReportOf(const std::exception& error)
{
    return fmt::format("EXCEPTION occurred{}{}", dynamic_cast<const Error*>(&error) ? ".\n" : ": ", error.what());
}

// `auto` means the worker's default device, which each command replaces with its own. All devices are therefore chosen
// before the first command runs.
std::vector<cntk::DeviceDescriptor> DevicesOf(const JobSettings& job)
{
    std::vector<cntk::DeviceDescriptor> devices;
    devices.reserve(job.commands.size());
    for (const Command& command : job.commands)
        devices.push_back(!command.deviceId ? cntk::DeviceDescriptor::UseDefaultDevice()
                          : *command.deviceId < 0
                              ? cntk::DeviceDescriptor::CPUDevice()
                              : cntk::DeviceDescriptor::GPUDevice(static_cast<unsigned>(*command.deviceId)));
    cntk::Internal::AlwaysAllowSettingDefaultDevice();
    return devices;
}

// Under `lockstep check`, only the train commands run. They start afresh. The library keeps their models in the
// check's scratch folder, where a later command finds them.
void PrepareForCheck(JobSettings& job)
{
    std::erase_if(job.commands,
                  [](const Command& command) { return !std::holds_alternative<TrainCommand>(command.settings); });
    if (job.commands.empty())
        throw std::runtime_error("there is nothing to check: no command has the action train");
    for (Command& command : job.commands)
    {
        auto& train = std::get<TrainCommand>(command.settings);
        train.resumes = false;
        train.sgd.tensorBoardFolder.clear();
    }
    job.doneFile.clear();
}

void RunCommands(const JobSettings& job, Context& context)
{
    const JobLog& log = context.log;
    for (const std::string& warning : job.warnings)
        log.Line("{}", warning);
    if (job.threads != 0)
        cntk::SetMaxNumCPUThreads(job.threads);
    context.options.type = job.type;
    context.options.includeFolders = job.includeFolders;
    context.options.print = [&](const std::string& line) { log.Line("{}", line); };

    const std::vector<cntk::DeviceDescriptor> devices = DevicesOf(job);
    for (size_t i = 0; i < job.commands.size(); ++i)
    {
        const Command& command = job.commands[i];
        cntk::DeviceDescriptor::TrySetDefaultDevice(context.options.device = devices[i]);
        context.options.traceLevel = command.traceLevel;
        log.Line("");
        log.Line("# {} command ({} action)", command.name, command.action);
        std::visit([&](const auto& settings) { Run(settings, context); }, command.settings);
        // In some actions only rank 0 builds a network, which uses up seeds.
        for (const auto& seed : {context.options.nextSeed, context.options.nextNdlSeed})
            *seed = context.FromMain(*seed);
        if (command.traceLevel > 0)
            log.Line("Action \"{}\" complete.", command.action);
    }
    if (!job.doneFile.empty() && context.IsMain())
    {
        OutputFile done(job.doneFile);
        done.Write("Successfully finished\n");
        done.Commit();
    }
    log.Line("");
    log.Line("{}", log.HasTimestamps() ? "__COMPLETED__" : "COMPLETED.");
}

void RunWorker(const ConfigText& text, const std::vector<std::string>& arguments)
{
    const bool isChecked = std::getenv("LOCKSTEP_SCRATCH") != nullptr;
    const Block config(text.text);
    const cntk::DistributedCommunicatorPtr communicator = cntk::InitializeDistributed();
    const JobLog log(config, cntk::WorkerRank(), !isChecked);
    try
    {
        log.Line("cntk {}", fmt::join(arguments, " "));
        Context context{log, communicator, cntk::WorkerRank(), cntk::WorkerCount(), {}};
        JobSettings job = ReadJob(config, text.folders, context.workers > 1 || isChecked);
        if (isChecked)
            PrepareForCheck(job);
        RunCommands(job, context);
    }
    catch (const std::exception& error)
    {
        if (log.HasFile())
            log.Line("{}", ReportOf(error));
        throw;
    }
}
} // namespace

int RunProgram(const std::vector<std::string>& arguments)
{
    const bool wantsHelp = std::ranges::count(arguments, "--help") + std::ranges::count(arguments, "-h") != 0;
    if (wantsHelp || arguments.empty())
    {
        std::fputs(ProgramHelp, wantsHelp ? stdout : stderr);
        return wantsHelp ? 0 : 1;
    }
    try
    {
        const ConfigText text = ReadConfig(arguments);
        if (text.folders.empty())
            throw std::runtime_error("there is no config: give one as configFile=FILE. A job that is written wholly in "
                                     "BrainScript, for cntk -f, is not supported");
        cntk::RunWorkers([&] { RunWorker(text, arguments); });
        return 0;
    }
    catch (const std::exception& error)
    {
        fmt::print(stderr, "{}\n", ReportOf(error));
        return 1;
    }
}
} // namespace lockstep::brainscript
