#include "Compiler/Passes.h"
#include "IR/Build.h"

namespace lockstep::compiler
{
void Differentiate(Program& program)
{
    ir::Graph& graph = program.graph;
    const size_t forwardNodes = graph.Size();

    std::vector<bool> dependsOnLeaf(forwardNodes);
    for (const ir::NodeId leaf : program.leaves)
        dependsOnLeaf[leaf] = true;
    for (ir::NodeId id = 0; id < forwardNodes; ++id)
        for (const ir::NodeId operand : graph[id].operands)
            dependsOnLeaf[id] = dependsOnLeaf[id] || dependsOnLeaf[operand];

    std::vector<std::optional<ir::Expr>> gradients(forwardNodes);
    const auto add = [&](ir::NodeId id, ir::Expr term) {
        std::optional<ir::Expr>& sum = gradients[id];
        sum = sum ? *sum + term : term;
    };
    for (size_t i = 0; i < program.roots.size(); ++i)
        add(program.roots[i], {&graph, program.seeds[i]});

    for (ir::NodeId id = forwardNodes; id-- > 0;)
    {
        const std::optional<ir::Expr> gradient = gradients[id];
        const std::vector<ir::NodeId>& operands = graph[id].operands;
        for (size_t i = 0; gradient && i < operands.size(); ++i)
            if (dependsOnLeaf[operands[i]])
                if (const std::optional<ir::Expr> term = ir::OperandGradient({&graph, id}, i, *gradient))
                    add(operands[i], *term);
    }

    for (const ir::NodeId leaf : program.leaves)
    {
        const std::optional<ir::Expr>& gradient = gradients[leaf];
        program.gradients.push_back(
            (gradient ? *gradient : Broadcast(ir::Number({&graph, leaf}, 0), graph[leaf].type)).id);
    }
}
} // namespace lockstep::compiler
