// The strongly connected components of a directed graph, which give an order to a graph that has cycles.
#pragma once

#include <cstddef>
#include <vector>

namespace lockstep
{
/// An adjacency list: for each node, the nodes that it depends on.
using Edges = std::vector<std::vector<size_t>>;

/// A strongly connected component: either nodes that all depend on each other, or a single node.
struct Component
{
    std::vector<size_t> members;
    bool isCycle = false; ///< False for a single node that does not depend on itself.
};

/// Returns the components in topological order, so each comes after the components that it depends on. Ties follow a
/// depth-first search from node 0, then from node 1, and so on.
std::vector<Component> ComponentsOf(const Edges& uses);

/// Sorts the members of each component by their position in `order`, which must be another partition of the same nodes.
void SortMembers(std::vector<Component>& components, const std::vector<Component>& order);
} // namespace lockstep
