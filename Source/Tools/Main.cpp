// The `lockstep` program.
#include "BrainScript/Actions/Program.h"
#include "BrainScript/Port/Port.h"
#include "Tools/Agent.h"
#include "Tools/ConvertModel.h"
#include "Tools/Data.h"
#include "Tools/HostAgent.h"
#include "Tools/Inspect.h"
#include "Tools/Jobs.h"
#include "Tools/Mpiexec.h"
#include "Tools/Parts.h"
#include "Tools/Reaper.h"

#include <CLI/CLI.hpp>

#include <iostream>

namespace
{
int Run(int argc, char** argv)
{
    // These subcommands bypass CLI11, because they take key=value settings and the arguments of another program.
    const std::string command = argc > 1 ? argv[1] : "";
    const lockstep::tools::Words arguments(argv + std::min(argc, 2), argv + argc);
    if (command == "run")
        return lockstep::tools::RunCommand(arguments);
    if (command == "check")
        return lockstep::tools::CheckCommand(arguments);
    if (command == "commit")
        return lockstep::tools::CommitCommand(arguments);
    if (command == lockstep::tools::ConfigSubcommand)
        return lockstep::brainscript::RunProgram(arguments);
    if (command == lockstep::tools::AgentSubcommand)
        return lockstep::tools::RunInReaper([&] { return lockstep::tools::RunAgent(arguments); });
    if (command == lockstep::tools::HostAgentSubcommand)
        return lockstep::tools::RunInReaper(lockstep::tools::RunHostAgent);
    if (!command.empty() && !command.starts_with('-'))
        lockstep::tools::RequireChoice("the subcommand", command,
                                       {"run", "check", "commit", "inspect", "convert", "port"});

    CLI::App app("Tools for Lockstep's jobs, models and data", "lockstep");
    app.require_subcommand(1);
    app.set_version_flag(
        "--version", [] { return lockstep::tools::VersionText(lockstep::tools::MpiexecProgram()); },
        "Print the version, the MPI and the optional parts of this build");
    app.add_subcommand("run", "Start a program as a job of several workers");
    app.add_subcommand("check", "Compare a program's training with one worker and with several");
    app.add_subcommand("commit", "Vet a program's own functions, learners and sources, or have a model write them");

    std::string file;
    lockstep::tools::Words streams;
    const auto addStreamOption = [&](CLI::App* subcommand) {
        return subcommand
            ->add_option("--stream", streams, "Declare a stream of a CTF file. Without any, they are inferred")
            ->type_name(lockstep::tools::StreamSyntax)
            ->allow_extra_args(false);
    };

    bool dot = false;
    bool expand = false;
    CLI::App* inspect = app.add_subcommand(
        "inspect", "Print a model's layers and parameter counts, or a data file's streams, counts and first fault");
    inspect->add_option("FILE", file, "A model, a checkpoint without .ckp, or a CTF, CBF or map file")->required();
    CLI::Option* declared = addStreamOption(inspect);
    inspect->add_flag("--dot", dot, "Draw a model, for Graphviz: lockstep inspect --dot FILE | dot -Tsvg > model.svg")
        ->excludes(declared);
    inspect->add_flag("--expand", expand, "Show what is inside a model's blocks")->excludes(declared);

    std::string output;
    size_t chunkBytes = size_t{32} << 20;
    lockstep::tools::ModelConversion conversion;
    CLI::App* convert = app.add_subcommand("convert", "Turn a model into ONNX or back, or a CTF file into CBF");
    convert->add_option("INPUT", file, "A model, a checkpoint without .ckp, or a CTF file")->required();
    convert
        ->add_option("OUTPUT", output,
                     "NAME.onnx, or else a CNTK model or CBF file. It is replaced only once it is whole")
        ->required();
    const std::array dataOptions{
        addStreamOption(convert),
        convert->add_option("--chunk-bytes", chunkBytes, "The size of a CBF file's units of shuffling")
            ->capture_default_str()};
    const std::array modelOptions{
        convert->add_option("--output", conversion.outputs, "Export this node, by its name or uid. It may be repeated")
            ->type_name("NAME")
            ->allow_extra_args(false),
        convert->add_flag("--all-outputs", conversion.keepsAllOutputs, "Export a model's losses and metrics too")
            ->excludes("--output"),
        convert->add_flag("--external-weights", conversion.externalWeights, "Put a model's weights into OUTPUT.data")};

    lockstep::tools::Words settings;
    bool force = false;
    CLI::App* port = app.add_subcommand("port", "Write a C++ program that trains like a BrainScript config");
    port->add_option("CONFIG", file, "What `cntk` takes as configFile")->required();
    port->add_option("SETTINGS", settings, "More arguments of `cntk`, such as command=train or DataDir=data");
    port->add_option("-o,--output", output, "The folder for the program")->required();
    port->add_flag("--force", force, "Replace the files that are there");
    CLI11_PARSE(app, argc, argv);

    if (port->parsed())
    {
        settings.insert(settings.begin(), file.starts_with("configFile=") ? file : "configFile=" + file);
        const auto warn = [](const std::string& warning) { std::cerr << warning << '\n'; };
        for (const std::filesystem::path& path : lockstep::brainscript::Port(settings, output, force, warn))
            std::cout << "wrote " << path.string() << '\n';
    }
    else if (convert->parsed())
    {
        const bool exports = lockstep::tools::IsOnnxName(output);
        const bool isModel = exports || lockstep::tools::IsOnnxName(file);
        for (const CLI::Option* option : modelOptions)
            if (option->count() != 0 && !exports)
                throw lockstep::tools::UsageError(option->get_name() + " is only for an OUTPUT that ends in .onnx");
        for (const CLI::Option* option : dataOptions)
            if (option->count() != 0 && isModel)
                throw lockstep::tools::UsageError(option->get_name() + " is only for a CTF file");
        if (!isModel && !lockstep::tools::IsDataFile(file) && lockstep::tools::IsModelFile(file))
            throw lockstep::tools::UsageError(file + " is a model: to export it, give an OUTPUT that ends in .onnx");
        if (isModel)
            lockstep::tools::ConvertModel(file, output, conversion);
        else
            lockstep::tools::ConvertData(file, output, streams, chunkBytes);
    }
    else if (!dot && !expand && (!streams.empty() || lockstep::tools::IsDataFile(file)))
    {
        lockstep::tools::InspectData(file, streams);
    }
    else
    {
        const CNTK::FunctionPtr model = lockstep::tools::LoadModel(file, expand);
        std::cout << (dot ? lockstep::tools::ToGraphviz(model) : lockstep::tools::Summary(model));
    }
    if (!std::cout.flush())
        throw std::runtime_error("cannot write to standard output");
    return 0;
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        return Run(argc, argv);
    }
    catch (const std::exception& error)
    {
        std::cerr << "lockstep: " << error.what() << '\n';
        return dynamic_cast<const lockstep::tools::UsageError*>(&error) ? 2 : 1;
    }
}
