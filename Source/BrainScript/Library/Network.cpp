// Building a network from its description in BrainScript.
#include "BrainScript/Library/Graph.h"
#include "BrainScript/Library/NodeLibrary.h"

#include <ranges>

namespace lockstep::brainscript
{
namespace
{
// The outputs that the model needs so that it contains every node: the tagged nodes, and those that nothing uses.
std::vector<cntk::Variable> RootsOf(const std::vector<Stage>& stages)
{
    std::set<const Node*> used;
    std::vector<cntk::Variable> roots;
    for (const Stage& stage : std::views::reverse(stages))
        for (const Node* node : std::views::reverse(stage.nodes))
        {
            if (!node->tags.empty() || !used.contains(node))
                roots.insert(roots.begin(), node->output);
            if (node->output.IsOutput()) // A statistic is a constant, which does not hold its input.
                used.insert(node->inputs.begin(), node->inputs.end());
        }
    return roots;
}
} // namespace

Network BuildNetwork(const SourceText& source, const BuildOptions& options)
{
    const auto builder = std::make_shared<Builder>(options);
    Graph* graph = nullptr;
    std::vector<Stage> stages;
    Interpreter::WithDeepStack([&] {
        const Value value = builder->Evaluate(source);
        graph = As<Record>(value) ? GraphOf(*builder, *As<Record>(value)) : As<Graph>(value);
        if (!graph)
            Fail(source.At(0), "this is {}, but must be a record of nodes or a network", KindOf(value));
        if (graph->nodes.empty())
            Fail(source.At(0), "this network has no nodes");
        stages = StagesOf(*graph);
    });
    std::vector<Statistic> statistics = Realize(stages, options);

    const cntk::FunctionPtr model = cntk::Combine(RootsOf(stages));
    Annotate(*model, *graph);
    Network network = NetworkOf(model);
    for (const Stage& stage : stages)
        network.description.insert(network.description.end(), stage.nodes.begin(), stage.nodes.end());
    network.statistics = std::move(statistics);
    network.builder = builder;
    return network;
}
} // namespace lockstep::brainscript
