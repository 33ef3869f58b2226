// The pass that keeps the gradient of an embedding table as a list of rows and their indices.
#include "Compiler/Passes.h"

#include <algorithm>

namespace lockstep::compiler
{
namespace
{
// Whether the value is a sum of only ScatterAdd nodes into one table. If so, they are appended to `scatters`.
bool FindScatters(const Program& program, ir::NodeId id, std::vector<ir::NodeId>& scatters)
{
    const ir::Graph& graph = program.graph;
    const ir::Node& node = graph[id];
    if (node.type.HasRows())
        return false;
    if (node.As<ir::ScatterAdd>())
    {
        scatters.push_back(id);
        return node.type.dims[0] == 1 && node.type.dims == graph[scatters.front()].type.dims &&
               std::ranges::count(program.lateLayouts, graph[node.operands[0]].type.layout) == 0;
    }
    const auto* elementwise = node.As<ir::Elementwise>();
    return (node.As<ir::Reshape>() || (elementwise && elementwise->op == ElementOp::Add)) &&
           std::ranges::all_of(node.operands, [&](ir::NodeId operand) {
               return graph[operand].type.RowSize() == node.type.RowSize() && FindScatters(program, operand, scatters);
           });
}
} // namespace

std::vector<RowPart> KeepRows(Program& program)
{
    std::vector<RowPart> parts;
    for (const size_t leaf : program.tables)
    {
        std::vector<ir::NodeId> scatters;
        if (!FindScatters(program, program.gradients[leaf], scatters))
            continue;
        for (size_t i = 0; i < scatters.size(); ++i)
        {
            const std::vector<ir::NodeId>& operands = program.graph[scatters[i]].operands;
            const size_t rows = i == 0 ? leaf : program.gradients.size();
            program.gradients.resize(std::max(program.gradients.size(), rows + 1));
            program.gradients[rows] = operands[0];
            parts.push_back({leaf, rows, program.gradients.size(), program.graph[scatters[i]].type.dims[2]});
            program.gradients.push_back(operands[1]);
        }
    }
    return parts;
}
} // namespace lockstep::compiler
