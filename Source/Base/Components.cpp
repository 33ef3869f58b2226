#include "Base/Components.h"

#include <algorithm>
#include <cstdint>

namespace lockstep
{
// This is Tarjan's algorithm. It uses an explicit stack, because a deep graph would overflow the call stack.
std::vector<Component> ComponentsOf(const Edges& uses)
{
    struct Visit
    {
        size_t node;
        size_t place; // The node's index in `open`.
        size_t nextEdge;
    };
    constexpr size_t unseen = SIZE_MAX - 1;
    constexpr size_t finished = SIZE_MAX;

    std::vector<Component> components;
    std::vector<size_t> lowest(uses.size(), unseen); // The lowest index in `open` that each node can reach.
    std::vector<size_t> open;
    std::vector<Visit> path;
    const auto enter = [&](size_t node) {
        path.push_back({node, lowest[node] = open.size(), 0});
        open.push_back(node);
    };
    for (size_t root = 0; root < uses.size(); ++root)
    {
        if (lowest[root] == unseen)
            enter(root);
        while (!path.empty())
        {
            const auto [node, place, edge] = path.back();
            if (edge < uses[node].size() && lowest[uses[node][edge]] == unseen)
            {
                enter(uses[node][edge]);
            }
            else if (edge < uses[node].size())
            {
                lowest[node] = std::min(lowest[node], lowest[uses[node][edge]]);
                ++path.back().nextEdge;
            }
            else
            {
                path.pop_back();
                if (lowest[node] != place)
                    continue;
                components.push_back({{open.begin() + static_cast<ptrdiff_t>(place), open.end()},
                                      open.size() > place + 1 || std::ranges::count(uses[node], node) != 0});
                for (; open.size() > place; open.pop_back())
                    lowest[open.back()] = finished;
            }
        }
    }
    return components;
}

void SortMembers(std::vector<Component>& components, const std::vector<Component>& order)
{
    std::vector<size_t> places;
    for (size_t place = 0; place < order.size(); ++place)
        for (const size_t node : order[place].members)
        {
            places.resize(std::max(places.size(), node + 1));
            places[node] = place;
        }
    for (Component& component : components)
        std::ranges::sort(component.members, {}, [&](size_t node) { return places[node]; });
}
} // namespace lockstep
