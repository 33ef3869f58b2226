#include "BrainScript/Port/Port.h"

#include "BrainScript/Library/Node.h"
#include "BrainScript/Port/Program.h"
#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

#include <cstring>
#include <fstream>

namespace lockstep::brainscript::port
{
namespace
{
using Printer = std::function<void(const std::string&)>;

constexpr const char* BuildFile = R"(cmake_minimum_required(VERSION 3.25)
project(Train LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(train Train.cpp)
target_compile_features(train PRIVATE cxx_std_20)
target_link_libraries(train PRIVATE Lockstep::Lockstep)
)";

constexpr const char* MainFile = R"(// Ported from: {origin}
// Run it where you ran `cntk`, alone or under any launcher:
//
//     mpiexec -n 4 train
#include "Network.h"

#include <cstdio>
#include <filesystem>

namespace
{{
{readers}{commands}void Run()
{{
    InitializeDistributed();
{calls}}}
}} // namespace

int main()
{{
    try
    {{
{folder}        RunWorkers(Run);
        return 0;
    }}
    catch (const std::exception& error)
    {{
        std::fprintf(stderr, "train: %s\n", error.what());
        return 1;
    }}
}}
)";

constexpr const char* NetworkFile =
    R"(// The seeds are those that BrainScript gives the parameters. Any others would do as well.
#pragma once

#include <CNTKLibrary.h>
#include <Lockstep/EpochSession.h>
#include <Lockstep/InitialValues.h>
#include <Lockstep/Layers.h>

using namespace cntk;
using namespace cntk::Layers;

constexpr DataType Precision = DataType::{};
)";

class JobPorter
{
public:
    JobPorter(const JobSettings& job, Printer print) : m_job(job), m_print(std::move(print))
    {
        m_options.type = job.type;
        m_options.includeFolders = job.includeFolders;
        m_options.print = m_print;
    }

    // Returns the statements of the generated function Run.
    std::string PortCommands()
    {
        std::string calls = m_job.threads == 0 ? "" : fmt::format("    SetMaxNumCPUThreads({});\n", m_job.threads);
        if (const std::optional<int> device = m_job.commands.empty() ? std::nullopt : m_job.commands[0].deviceId)
            calls += fmt::format("    DeviceDescriptor::TrySetDefaultDevice(DeviceDescriptor::{});\n",
                                 *device < 0 ? "CPUDevice()" : fmt::format("GPUDevice({})", *device));
        BuildNetworks();
        for (const Command& command : m_job.commands)
        {
            const auto* train = std::get_if<TrainCommand>(&command.settings);
            const auto* test = std::get_if<TestCommand>(&command.settings);
            const auto edited = m_edited.find(&command);
            if (edited != m_edited.end() && edited->second.empty())
                continue; // The train commands that start from its models build them.
            if (train == nullptr && test == nullptr && edited == m_edited.end())
            {
                m_print(fmt::format("warning: the command '{}' is left out: the action {} is not ported", command.name,
                                    command.action));
                calls += fmt::format("    // The command {}, with the action {}, is not ported.\n",
                                     CommentText(command.name), command.action);
                continue;
            }
            std::string name = command.name;
            name[0] = static_cast<char>(std::toupper(name[0]));
            name = program.functions.Like(name);
            const std::string body = train != nullptr ? Training(*train, name, m_networks.at(&command))
                                     : test != nullptr
                                         ? PortTesting(test->pass, name, m_networks.at(&command), program, m_print)
                                         : PortEditing(edited->second, name, m_tested, program);
            program.commands += fmt::format("void {}()\n{{\n{}}}\n\n", name, body);
            calls += fmt::format("    {}();\n", name);
        }
        if (program.commands.empty())
            throw std::runtime_error("there is nothing to port: no command has the action train or test");
        return calls;
    }

    Program program;

private:
    // All networks are built before any is printed, because a trained one must keep the names that a test looks for.
    void BuildNetworks()
    {
        BuildOptions forTests = m_options;
        forTests.load = [this](const std::filesystem::path& path) { return NetworkOfModel(path); };
        for (const Command& command : m_job.commands)
            if (const auto* train = std::get_if<TrainCommand>(&command.settings))
            {
                m_models[train->sgd.modelPath.lexically_normal()] = m_networks[&command] = StartOf(*train);
            }
            else if (const auto* mel = std::get_if<MelCommand>(&command.settings))
                Edit(*mel, forTests, m_edited[&command]);
            else if (const auto* test = std::get_if<TestCommand>(&command.settings))
            {
                const PassSettings& pass = test->pass;
                m_networks[&command] =
                    pass.network.IsGiven() ? Build(pass.network, forTests) : NetworkOfModel(pass.modelPath);
                m_tested.merge(NodesToKeep(pass, m_networks[&command]));
            }
    }

    // Training starts from the model modelPath.0 if an earlier command has saved it.
    Network StartOf(const TrainCommand& train)
    {
        const std::filesystem::path start = train.sgd.modelPath.lexically_normal().string() + ".0";
        bool isEdited = false;
        for (auto& [command, models] : m_edited)
            if (train.resumes && std::erase_if(models, [&](const auto& model) { return model.first == start; }) != 0)
                isEdited = true;
        return isEdited ? m_models.at(start) : Build(train.network, m_options);
    }

    void Edit(const MelCommand& command, const BuildOptions& options, EditedModels& saved)
    {
        const auto save = [&](const Network& network, const std::filesystem::path& path) {
            saved.emplace_back(path.lexically_normal(), m_models[path.lexically_normal()] = network);
            for (const Node* node : network.description)
                if (node->form == Node::Form::Stored && !node->origin.name.empty())
                    program.editedLeaves.insert(node->origin.name);
        };
        const auto dump = [&](const Network& /*network*/, const std::set<std::string>& /*nodes*/,
                              const std::filesystem::path& path, bool /*printsValues*/) {
            m_print(fmt::format("warning: the dump '{}' is left out", path.string()));
        };
        RunMel(command, options, {save, dump});
    }

    Network NetworkOfModel(const std::filesystem::path& path) const
    {
        // A test may name the model of one epoch, which has a number after the train command's path.
        for (const std::filesystem::path& trained : {path, path.parent_path() / path.stem()})
            if (const auto model = m_models.find(trained.lexically_normal()); model != m_models.end())
            {
                Network network = model->second;
                network.statistics.clear(); // Training computes them before the model is read.
                return network;
            }
        return LoadNetwork(path, m_options.device);
    }

    std::string Training(const TrainCommand& train, const std::string& name, const Network& network)
    {
        std::vector<cntk::Variable> tested;
        for (const std::string& node : m_tested)
            if (network.nodes.contains(node))
                tested.push_back(network.nodes.at(node));
        if (!train.sgd.tensorBoardFolder.empty())
            m_print(
                "warning: tensorBoardLogDir is left out: write to a TensorBoardFileWriter in the session's callbacks");
        return PortTraining(train, name, network, tested, program);
    }

    const JobSettings& m_job;
    Printer m_print;
    BuildOptions m_options;
    std::map<const Command*, Network> m_networks;
    std::map<std::filesystem::path, Network> m_models; // The networks that the job trains, by the path of their model.
    std::map<const Command*, EditedModels> m_edited;
    std::set<std::string> m_tested;
};

bool HasOtherContents(const std::filesystem::path& path, const std::string& text)
{
    if (!std::filesystem::exists(std::filesystem::symlink_status(path)))
        return false;
    std::ifstream file(path, std::ios::binary);
    return !std::filesystem::is_regular_file(path) || std::string(std::istreambuf_iterator<char>(file), {}) != text;
}

std::vector<std::filesystem::path> WriteFiles(const std::map<std::string, std::string>& files,
                                              const std::filesystem::path& folder, bool overwrites)
{
    for (const auto& [name, text] : files)
        if (!overwrites && HasOtherContents(folder / name, text))
            throw std::runtime_error(
                fmt::format("'{}' exists, so nothing was written: choose another folder, or add --force",
                            (folder / name).string()));
    std::filesystem::create_directories(folder);
    std::vector<std::filesystem::path> paths;
    for (const auto& [name, text] : files)
    {
        std::ofstream file(paths.emplace_back(folder / name), std::ios::binary);
        if (!(file << text).flush())
            throw std::runtime_error(fmt::format("cannot write '{}': {}", paths.back().string(), std::strerror(errno)));
    }
    return paths;
}
} // namespace
} // namespace lockstep::brainscript::port

namespace lockstep::brainscript
{
std::vector<std::filesystem::path> Port(const std::vector<std::string>& arguments, const std::filesystem::path& folder,
                                        bool overwrites, const std::function<void(const std::string&)>& print)
{
    const std::filesystem::path target = std::filesystem::absolute(folder).lexically_normal();
    const std::filesystem::path start = std::filesystem::current_path();
    const ConfigText text = ReadConfig(arguments); // This changes to the folder currentDirectory.
    const Block config(text.text);
    const JobSettings job = ReadJob(config, text.folders, true);
    std::ranges::for_each(job.warnings, print);
    std::string changeOfFolder;
    if (const std::filesystem::path way = std::filesystem::current_path().lexically_relative(start); way != ".")
        changeOfFolder = fmt::format("        std::filesystem::current_path({});\n", port::Quoted(way.string()));

    cntk::DeviceDescriptor::TrySetDefaultDevice(cntk::DeviceDescriptor::CPUDevice());
    port::JobPorter porter(job, print);
    const std::string calls = porter.PortCommands();
    const port::Program& program = porter.program;
    const std::string main =
        fmt::format(port::MainFile, fmt::arg("origin", port::CommentText(fmt::format("{}", fmt::join(arguments, " ")))),
                    fmt::arg("readers", program.readers), fmt::arg("commands", program.commands),
                    fmt::arg("calls", calls), fmt::arg("folder", changeOfFolder));
    const std::string networkFile =
        fmt::format(port::NetworkFile, job.type == cntk::DataType::Float ? "Float" : "Double");
    return port::WriteFiles({{"CMakeLists.txt", port::BuildFile},
                             {"Train.cpp", port::Wrapped(main)},
                             {"Network.h", port::Wrapped(networkFile + program.networks)}},
                            target, overwrites);
}
} // namespace lockstep::brainscript
