// The `lockstep` program.
#include "Tools/Agent.h"
#include "Tools/Guardian.h"
#include "Tools/Inspect.h"
#include "Tools/Jobs.h"

#include <CLI/CLI.hpp>

#include <iostream>

namespace
{
int Run(int argc, char** argv)
{
    // These take key=value, and words that belong to another program.
    const std::string command = argc > 1 ? argv[1] : "";
    const lockstep::tools::Words arguments(argv + std::min(argc, 2), argv + argc);
    if (command == "run")
        return lockstep::tools::RunCommand(arguments);
    if (command == "check")
        return lockstep::tools::CheckCommand(arguments);
    if (command == lockstep::tools::AgentSubcommand)
        return lockstep::tools::RunGuarded([&] { return lockstep::tools::RunAgent(arguments); });
    if (!command.empty() && !command.starts_with('-'))
        lockstep::tools::RequireChoice("the subcommand", command, {"run", "check", "inspect"});

    CLI::App app("Tools for Lockstep's jobs and models", "lockstep");
    app.require_subcommand(1);
    app.add_subcommand("run", "Start a program as a job of several workers");
    app.add_subcommand("check", "Compare a program's training with one worker and with several");

    std::string file;
    bool dot = false;
    bool expand = false;
    CLI::App* inspect = app.add_subcommand("inspect", "Print a model's inputs, outputs, layers and parameter counts");
    inspect->add_option("FILE", file, "A model, or a checkpoint without .ckp")->required();
    inspect->add_flag("--dot", dot, "Draw it, for Graphviz: lockstep inspect --dot FILE | dot -Tsvg > model.svg");
    inspect->add_flag("--expand", expand, "Show what is inside blocks");
    CLI11_PARSE(app, argc, argv);

    const CNTK::FunctionPtr model = lockstep::tools::LoadModel(file, expand);
    std::cout << (dot ? lockstep::tools::Drawing(model) : lockstep::tools::Summary(model)) << std::flush;
    if (!std::cout)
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
