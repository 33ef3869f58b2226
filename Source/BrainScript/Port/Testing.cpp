// The function for a `test` command.
#include "BrainScript/Port/Program.h"
#include "BrainScript/Port/Terms.h"
#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

namespace lockstep::brainscript::port
{
namespace
{
std::vector<cntk::Variable> TestedNodes(const PassSettings& pass, const Network& network)
{
    std::vector<cntk::Variable> nodes;
    for (const Setting& name : pass.nodes)
        if (network.nodes.contains(SpelledAsIn(network, name.Text())))
            nodes.push_back(network.nodes.at(SpelledAsIn(network, name.Text())));
    if (nodes.empty())
        for (const std::vector<cntk::Variable>* role : {&network.evaluations, &network.criteria})
            nodes.insert(nodes.end(), role->begin(), role->end());
    if (nodes.empty())
        throw std::runtime_error("the network has no evaluation or criterion node: name some with evalNodeNames");
    return WithoutRepeats(nodes);
}
} // namespace

std::set<std::string> NodesToKeep(const PassSettings& pass, const Network& network)
{
    std::set<std::string> names;
    for (const cntk::Variable& node : TestedNodes(pass, network))
        names.insert(Narrow(node.Name()));
    if (!pass.network.IsGiven())
        return names;

    std::vector<const Node*> nodes;
    std::ranges::copy_if(network.description, std::back_inserter(nodes),
                         [&](const Node* node) { return names.contains(node->name); });
    std::set<const Node*> seen(nodes.begin(), nodes.end());
    std::set<std::string> loaded;
    for (size_t next = 0; next < nodes.size(); ++next)
    {
        const Node* node = nodes[next];
        if (node->origin.original == nullptr)
            std::ranges::copy_if(node->inputs, std::back_inserter(nodes),
                                 [&](const Node* input) { return seen.insert(input).second; });
        else if (node->origin.original != node || node->origin.name.empty() || node->form == Node::Form::Stored)
            RefuseNode(node, "a test can use the inputs and the named results of a loaded model, but not its "
                             "parameters, clones or edits: in C++, use Function::Load and Clone");
        else if (node->form != Node::Form::Input)
            loaded.insert(node->origin.name);
    }
    return loaded;
}

std::string PortTesting(const PassSettings& pass, const std::string& name, const Network& network, Program& program,
                        const std::function<void(const std::string&)>& warn)
{
    for (const Setting& node : pass.nodes)
        if (!network.nodes.contains(SpelledAsIn(network, node.Text())))
            warn(Diagnostic("warning", node.Where(), fmt::format("the network has no node '{}'", node.Text())));
    if (!network.statistics.empty() && pass.network.IsGiven())
        throw std::runtime_error(fmt::format(
            "the network of the command '{}' has Mean or InvStdDev nodes, which only the action train computes", name));

    const std::vector<cntk::Variable> nodes = TestedNodes(pass, network);
    std::vector<std::string> found;
    found.reserve(nodes.size());
    for (const cntk::Variable& node : nodes)
        found.push_back(fmt::format("model->FindByName({})", QuotedWide(Narrow(node.Name()))));
    const std::string criteria = pass.network.IsGiven()
                                     ? fmt::format("    const TrainableModel network = {}();\n"
                                                   "    CriterionAccumulator criteria(network.criteria);\n",
                                                   PortNetwork(network, nodes, {}, std::nullopt, name, program))
                                     : fmt::format("    const FunctionPtr model = Function::Load({});\n"
                                                   "    CriterionAccumulator criteria({{{}}});\n",
                                                   QuotedWide(pass.modelPath.string()), fmt::join(found, ", "));
    return fmt::format("{}    EpochReader reader({});\n"
                       "    const CriterionTotals totals = criteria.Evaluate(reader, /*minibatchSize=*/{}{});\n"
                       "    if (WorkerRank() == 0)\n"
                       "        std::printf(\"Final Results: %s\\n\", totals.Text().c_str());\n",
                       criteria, PortReader(pass.reader, name + "Reader", program), pass.minibatchSize,
                       pass.epochSize == 0 ? "" : fmt::format(", /*epochSize=*/{}", pass.epochSize));
}
} // namespace lockstep::brainscript::port
