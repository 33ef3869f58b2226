// Finding the nodes that a command's settings name.
#include "BrainScript/Commands/Commands.h"
#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
std::string SuggestNode(const std::string& name, const Network& network)
{
    std::vector<std::string> names;
    names.reserve(network.nodes.size());
    for (const auto& node : network.nodes)
        names.push_back(node.first);
    return DidYouMean(name, names);
}

std::vector<cntk::Variable> WithoutRepeats(const std::vector<cntk::Variable>& nodes)
{
    std::vector<cntk::Variable> distinct;
    for (const cntk::Variable& node : nodes)
        if (std::ranges::count(distinct, node) == 0)
            distinct.push_back(node);
    return distinct;
}

std::vector<cntk::Variable> CriteriaOf(const Network& network, const SgdSettings& sgd)
{
    const auto chosen = [&](const std::optional<Setting>& name, const std::vector<cntk::Variable>& own) {
        if (name && !network.nodes.contains(name->Text()))
            name->Refuse(fmt::format("is '{}', but the network has no such node{}", name->Text(),
                                     SuggestNode(name->Text(), network)));
        return name ? std::vector{network.nodes.at(name->Text())} : own;
    };
    const std::vector<cntk::Variable> trained = chosen(sgd.criterion, network.criteria);
    if (trained.empty())
        throw std::runtime_error("the network has no criterion: list one in criterionNodes, or tag it 'criterion'");
    std::vector<cntk::Variable> criteria{trained.front()};
    for (const cntk::Variable& node : chosen(sgd.evaluation, network.evaluations))
        if (std::ranges::count(trained, node) == 0)
            criteria.push_back(node);
    return WithoutRepeats(criteria);
}
} // namespace lockstep::brainscript
