// The `lockstep` program.
#include "Tools/Inspect.h"

#include <CLI/CLI.hpp>

#include <iostream>

namespace
{
int Run(int argc, char** argv)
{
    CLI::App app("Tools for Lockstep's models", "lockstep");
    app.require_subcommand(1);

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
        return 1;
    }
}
