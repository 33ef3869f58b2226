// The actions that need no data: `dumpNode`, and `edit` with a network builder.
#include "BrainScript/Actions/Context.h"
#include "BrainScript/Actions/OutputFile.h"
#include "BrainScript/Text/Words.h"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>
#include <regex.h>

namespace lockstep::brainscript
{
namespace
{
using NodesByName = std::map<std::string, cntk::Variable>;

NodesByName NodesMatching(const Setting& pattern, const NodesByName& nodes)
{
    regex_t compiled;
    const std::string whole = "^(" + boost::replace_all_copy(pattern.Text(), "\\d", "[0-9]") + ")$";
    if (regcomp(&compiled, whole.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
        pattern.Refuse("is not an extended regular expression");
    const std::unique_ptr<regex_t, decltype(&regfree)> owner(&compiled, regfree);
    NodesByName matching = nodes;
    std::erase_if(matching,
                  [&](const auto& node) { return regexec(&compiled, node.first.c_str(), 0, nullptr, 0) != 0; });
    return matching;
}

// Looks through variables without a name, because one node may consist of several functions of the library.
std::vector<std::string> NamedInputsOf(const cntk::Variable& node, const NodesByName& nodes)
{
    std::vector<std::string> names;
    std::unordered_set<cntk::Variable> seen;
    const std::vector<cntk::Variable> direct = node.Owner()->Inputs();
    for (std::vector open(direct.rbegin(), direct.rend()); !open.empty();)
    {
        const cntk::Variable input = open.back();
        open.pop_back();
        if (const auto named = nodes.find(Narrow(input.Name())); named != nodes.end() && named->second == input)
            names.push_back(named->first);
        else if (input.IsOutput() && seen.insert(input).second)
            std::ranges::reverse_copy(input.Owner()->Inputs(), std::back_inserter(open));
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

void DumpNodes(const DumpCommand& command, const JobLog& log, const Context::Heartbeat& heartbeat)
{
    const Network network = LoadNetwork(command.modelPath, cntk::DeviceDescriptor::CPUDevice());
    NodesByName all = network.nodes;
    for (const cntk::Variable& leaf : network.model->Inputs())
        if (!leaf.Name().empty() || leaf.IsParameter())
            all.emplace(Narrow(leaf.Name().empty() ? leaf.Uid() : leaf.Name()), leaf);

    NodesByName chosen = command.pattern ? NodesMatching(*command.pattern, all) : all;
    if (command.node && !command.pattern)
    {
        const std::string& name = command.node->Text();
        if (all.contains(name))
            chosen = {*all.find(name)};
        else
            log.Warn(command.node->Where(),
                     fmt::format("all nodes are dumped, because none is '{}'{}", name, SuggestNode(name, network)));
    }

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
} // namespace

void Run(const DumpCommand& command, const Context& context)
{
    context.RunOnMain([&](const Context::Heartbeat& heartbeat) { DumpNodes(command, context.log, heartbeat); });
}

void Run(const SaveCommand& command, const Context& context)
{
    const std::string path = command.modelPath;
    context.RunOnMain([&](const Context::Heartbeat& /*heartbeat*/) {
        if (command.keepsExisting && exists(command.modelPath))
            return context.log.Line("'{}' exists, and is kept unless makeMode=false.", path);
        const Network network = BuildWithoutData(command.network, context);
        network.model->Save(Wide(path));
        context.log.Line("Model with {} nodes saved as '{}'.", network.nodes.size(), path);
    });
}
} // namespace lockstep::brainscript
