// An LSTM sums the inputs of its gates as one vector and then slices the sum. Slicing the terms instead leaves only ops
// of one size, which fuse into a single pass that reads each slice in place.
#include "Base/Components.h"
#include "Compiler/FusedTask.h"
#include "IR/Build.h"

#include <algorithm>

namespace lockstep::compiler
{
namespace
{
// Whether all the users are non-overlapping slices along one axis, so that no element would be computed twice.
bool AreSeparateSlices(const ir::Graph& graph, const std::vector<ir::NodeId>& users)
{
    std::vector<ir::Strip> strips;
    strips.reserve(users.size());
    for (const ir::NodeId user : users)
    {
        const std::optional<ir::Strip> strip = StripTaken(graph, user);
        if (!strip || graph[user].As<ir::Splice>()->axis != graph[users[0]].As<ir::Splice>()->axis)
            return false;
        strips.push_back(*strip);
    }
    std::ranges::sort(strips, {}, &ir::Strip::first);
    const auto overlap = [](const ir::Strip& a, const ir::Strip& b) { return a.first + a.count > b.first; };
    return std::ranges::adjacent_find(strips, overlap) == strips.end();
}

// For each node whose result ends up only in such slices, the number of ops from the node to the slices. It is 0 for a
// node that is needed whole.
std::vector<size_t> DistancesToSlices(const Program& program)
{
    constexpr size_t mostSlices = 8;
    constexpr size_t farthest = 8;
    const ir::Graph& graph = program.graph;
    std::vector<ir::NodeId> results = program.outputs;
    results.insert(results.end(), program.gradients.begin(), program.gradients.end());
    const std::vector<bool> live = graph.NeededBy(results);
    Edges users(graph.Size());
    for (ir::NodeId id = 0; id < graph.Size(); ++id)
        for (const ir::NodeId operand : live[id] ? graph[id].operands : std::vector<ir::NodeId>())
            users[operand].push_back(id);
    for (const ir::NodeId result : results)
        users[result].clear();

    std::vector<size_t> distances(graph.Size());
    for (ir::NodeId id = graph.Size(); id-- > 0;)
    {
        const std::vector<ir::NodeId>& own = users[id];
        if (!graph[id].As<ir::Elementwise>() || own.empty() || own.size() > mostSlices)
            continue;
        if (AreSeparateSlices(graph, own))
            distances[id] = 1;
        else if (own.size() == 1 && distances[own[0]] % farthest != 0 && graph[own[0]].type == graph[id].type)
            distances[id] = distances[own[0]] + 1;
    }
    return distances;
}

ir::Expr SliceOf(ir::Expr x, size_t axesAfter, const ir::Splice::Piece& piece, const std::set<ir::NodeId>& dissolved)
{
    const ir::Dims& dims = x.GetDims();
    if (dims.size() <= axesAfter || dims[dims.size() - 1 - axesAfter] == 1)
        return x;
    const size_t axis = dims.size() - 1 - axesAfter;
    if (!dissolved.contains(x.id))
        return Sliced(x, axis, piece.from.first, piece.count);
    ir::Node node = x.GetNode();
    node.type.dims[axis] = piece.count;
    for (ir::NodeId& operand : node.operands)
        operand = SliceOf({x.graph, operand}, axesAfter, piece, dissolved).id;
    return x.graph->Add(std::move(node));
}
} // namespace

void SliceOperands(Program& program)
{
    const std::vector<size_t> distances = DistancesToSlices(program);
    if (std::ranges::all_of(distances, [](size_t distance) { return distance == 0; }))
        return;
    std::set<ir::NodeId> dissolved;
    Rewrite(program, [&](ir::Graph& graph, ir::Node node, ir::NodeId old) {
        if (const auto* splice = node.As<ir::Splice>(); splice && distances[program.graph[old].operands[0]] == 1)
            return SliceOf({&graph, node.operands[0]}, node.type.dims.size() - 1 - splice->axis, splice->pieces[0],
                           dissolved);
        const ir::Expr added = graph.Add(std::move(node));
        if (distances[old] != 0)
            dissolved.insert(added.id);
        return added;
    });
}
} // namespace lockstep::compiler
