// Ordering a graph that has cycles.
#pragma once

#include <cstddef>
#include <vector>

namespace lockstep
{
/// For each node, the nodes that it uses.
using Edges = std::vector<std::vector<size_t>>;

/// Nodes that all depend on each other, or a single node.
struct Component
{
    std::vector<size_t> members;
    bool isCycle = false;
};

/// Each comes after those that it uses, in the order of a depth-first walk from node 0, then node 1, and so on.
std::vector<Component> ComponentsOf(const Edges& uses);

/// Puts the members of each in the order of `order`, which has the same nodes.
void SortMembers(std::vector<Component>& components, const std::vector<Component>& order);
} // namespace lockstep
