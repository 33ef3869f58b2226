// The nodes of one network, and how they become variables.
#pragma once

#include "BrainScript/Library/Builder.h"

#include <array>

namespace lockstep::brainscript
{
/// A role is a `tag`, and with "Nodes" after it a member of a network.
struct Role
{
    const char* tag;
    std::vector<cntk::Variable> Network::* variables;
};

constexpr std::array Roles{Role{"criterion", &Network::criteria}, Role{"evaluation", &Network::evaluations},
                           Role{"feature", &Network::features}, Role{"label", &Network::labels},
                           Role{"output", &Network::outputs}};

/// A network as a BrainScript value. Its members are its nodes.
struct Graph : Object
{
    const char* Kind() const override { return "a network"; }
    Lazy* Member(Interpreter& interpreter, const std::string& name) override;
    std::vector<std::string> MemberNames() const override;

    std::vector<Node*> nodes; ///< Breadth first from the roots, which is CNTK's order within a role.
    std::map<std::string, Node*> byName;
};

/// All that the roots depend on, under names that differ.
Graph* GraphOf(Interpreter& interpreter, std::vector<Node*> roots);

/// Evaluates every member. Those that are nodes become roots, and take the member's name.
Graph* GraphOf(Interpreter& interpreter, Record& members);

/// The model file that the call's `pathName` names.
Graph* LoadGraph(const Call& call);

/// Either one node, or those of a recurrence with each after its inputs, but for what the delays take.
struct Stage
{
    std::vector<Node*> nodes;
    bool isLoop = false;
};

/// Each after those that it needs. This recurses as deep as the graph is.
std::vector<Stage> StagesOf(const Graph& graph);

/// Gives every node its `output`, and returns the Mean and InvStdDev among them.
std::vector<Statistic> Realize(const std::vector<Stage>& stages, const BuildOptions& options);

/// Notes the names by role, the operations and the multipliers on the model's root, for NetworkOf.
void Annotate(cntk::Function& model, const Graph& graph);
} // namespace lockstep::brainscript
