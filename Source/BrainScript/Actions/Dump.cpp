// The actions that need no data: `dumpNode`, `plot`, and `edit` with a network builder or a MEL script.
#include "BrainScript/Actions/Context.h"
#include "BrainScript/Actions/OutputFile.h"
#include "BrainScript/Text/Words.h"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/ranges.h>

namespace lockstep::brainscript
{
namespace
{
NodesByName NodesAndLeavesOf(const Network& network)
{
    NodesByName all = network.nodes;
    for (const cntk::Variable& leaf : network.model->Inputs())
        if (!leaf.Name().empty() || leaf.IsParameter())
            all.emplace(Narrow(leaf.Name().empty() ? leaf.Uid() : leaf.Name()), leaf);
    return all;
}

// Looks through variables without a name, because one node may consist of several functions of the library.
std::vector<std::string> NamedInputsOf(const cntk::Variable& node, const NodesByName& nodes)
{
    std::vector<std::string> names;
    std::unordered_set<cntk::Variable> seen;
    const std::vector<cntk::Variable> direct = OperandsInNodeOrder(node.Owner());
    for (std::vector open(direct.rbegin(), direct.rend()); !open.empty();)
    {
        const cntk::Variable input = open.back();
        open.pop_back();
        if (const auto named = nodes.find(Narrow(input.Name())); named != nodes.end() && named->second == input)
            names.push_back(named->first);
        else if (input.IsOutput() && seen.insert(input).second)
            std::ranges::reverse_copy(OperandsInNodeOrder(input.Owner()), std::back_inserter(open));
    }
    return names;
}

void DumpStored(const cntk::Variable& node, const Network& network, const DumpCommand& command, OutputFile& file)
{
    const std::vector<double> values = ElementsOf(*node.GetValue());
    const size_t rows = node.Shape().Rank() == 0 ? 1 : node.Shape()[0];
    const auto own = network.learningRateMultipliers.find(node);
    const double multiplier = node.IsConstant() ? 0 : own == network.learningRateMultipliers.end() ? 1 : own->second;
    if (command.printsMetadata)
        file.Write(fmt::format(" [{},{}]   learningRateMultiplier={:f}  NeedsGradient={}{}", rows, values.size() / rows,
                               multiplier, multiplier > 0, command.printsValues ? " \n" : ""));
    if (!command.printsValues)
        return;
    const int digits = node.GetDataType() == cntk::DataType::Float ? 9 : 17;
    for (size_t row = 0; row < rows; ++row)
    {
        for (size_t i = row; i < values.size(); i += rows)
            file.Write(fmt::format(" {:.{}g}", values[i], digits));
        file.Write(" \n");
    }
    if (command.printsMetadata)
        file.Write(" " + std::string(68, '#'));
}

NodesByName ChosenNodes(const DumpCommand& command, const Network& network, const JobLog& log)
{
    const NodesByName all = NodesAndLeavesOf(network);
    NodesByName chosen = command.pattern ? NodesMatching(*command.pattern, all) : all;
    if (command.node && !command.pattern)
    {
        const std::string name = SpelledAsIn(network, command.node->Text());
        if (all.contains(name))
            chosen = {*all.find(name)};
        else
            log.Warn(command.node->Where(),
                     fmt::format("all nodes are dumped, because none is '{}'{}", name, SuggestNode(name, network)));
    }
    return chosen;
}

void DumpNodes(const Network& network, const NodesByName& chosen, const DumpCommand& command, const JobLog& log,
               const Context::Heartbeat& heartbeat)
{
    const NodesByName all = NodesAndLeavesOf(network);
    OutputFile file(command.outputPath);
    for (const auto& [name, node] : chosen)
    {
        if (command.printsMetadata)
            file.Write(fmt::format(" \n{}={}", name, OperationOf(node, network)));
        if (node.IsParameter() || node.IsConstant())
            DumpStored(node, network, command, file);
        else if (command.printsMetadata && node.IsOutput())
            file.Write(fmt::format(" ( {} )", fmt::join(NamedInputsOf(node, all), " , ")));
        else if (command.printsMetadata)
            file.Write(fmt::format(" [ {} ]", fmt::join(node.Shape().Dimensions(), " x ")));
        heartbeat();
    }
    file.Write(command.printsMetadata ? "\n" : "");
    file.Commit();
    log.Line("Dumped {} nodes to {}", chosen.size(), command.outputPath.string());
}

std::string DotEscaped(const std::string& text)
{
    return boost::replace_all_copy(boost::replace_all_copy(text, "\\", "\\\\"), "\"", "\\\"");
}

void PlotNodes(const Network& network, OutputFile& file)
{
    const NodesByName all = NodesAndLeavesOf(network);
    file.Write("strict digraph {\n    rankdir = BT;\n");
    for (const auto& [name, node] : all)
    {
        const bool isCriterion = std::ranges::count(network.criteria, node.Name(), &cntk::Variable::Name) != 0;
        const char* shape = isCriterion       ? "doublecircle"
                            : node.IsOutput() ? "ellipse"
                            : node.IsInput()  ? "diamond"
                                              : "box";
        file.Write(
            fmt::format("    \"{0}\" [shape = {1}, label = \"{0} [{2}{3}]\\n{4}\"];\n", DotEscaped(name), shape,
                        fmt::join(node.Shape().Rank() == 0 ? std::vector<size_t>{1} : node.Shape().Dimensions(), " x "),
                        node.DynamicAxes().empty() ? "" : " x *", DotEscaped(OperationOf(node, network))));
        if (node.IsOutput())
            for (const std::string& input : NamedInputsOf(node, all))
                file.Write(fmt::format("    \"{}\" -> \"{}\";\n", DotEscaped(input), DotEscaped(name)));
    }
    file.Write("}\n");
}
} // namespace

void Run(const PlotCommand& command, const Context& context)
{
    context.RunOnMain([&](const Context::Heartbeat& /*heartbeat*/) {
        const Network network = LoadNetwork(command.modelPath, cntk::DeviceDescriptor::CPUDevice());
        OutputFile file(command.outputPath);
        PlotNodes(network, file);
        file.Commit();
        context.log.Line("Created network description in dot format: {}", command.outputPath.string());
    });
}

void Run(const DumpCommand& command, const Context& context)
{
    context.RunOnMain([&](const Context::Heartbeat& heartbeat) {
        const Network network = LoadNetwork(command.modelPath, cntk::DeviceDescriptor::CPUDevice());
        DumpNodes(network, ChosenNodes(command, network, context.log), command, context.log, heartbeat);
    });
}

void Run(const SaveCommand& command, const Context& context)
{
    const std::string path = command.modelPath;
    context.RunOnMain([&](const Context::Heartbeat& /*heartbeat*/) {
        if (command.keepsExisting && exists(command.modelPath))
            return context.log.Line("'{}' exists, and is kept unless makeMode=false.", path);
        const Network network = Build(command.network, context.options);
        SaveNetwork(network, path);
        context.log.Line("Model with {} nodes saved as '{}'.", network.nodes.size(), path);
    });
}

void Run(const MelCommand& command, const Context& context)
{
    context.RunOnMain([&](const Context::Heartbeat& heartbeat) {
        const auto save = [&](const Network& network, const std::filesystem::path& path) {
            SaveNetwork(network, path);
            context.log.Line("Model with {} nodes saved as '{}'.", network.nodes.size(), path.string());
            heartbeat();
        };
        const auto dump = [&](const Network& network, const std::set<std::string>& names,
                              const std::filesystem::path& path, bool printsValues) {
            NodesByName chosen = network.nodes;
            std::erase_if(chosen, [&](const auto& node) { return !names.contains(node.first); });
            DumpNodes(network, chosen, {{}, path, {}, {}, printsValues}, context.log, heartbeat);
        };
        RunMel(command, context.options, {save, dump});
    });
}
} // namespace lockstep::brainscript
