// Builds calls to user-defined functions, and differentiates every kind of External.
#include "Base/Errors.h"
#include "IR/Ranks.h"

namespace lockstep::ir
{
using Role = External::Role;

std::vector<Expr> Called(size_t call, Graph& graph, const std::vector<Expr>& operands, const std::vector<Type>& outputs,
                         size_t stepLayout)
{
    Node forward{External{call, Role::Forward, 0}, {}, {DataType::Float, {}, stepLayout}};
    for (const Expr operand : operands)
        forward.operands.push_back(operand.id);
    const Expr token = graph.Add(std::move(forward));

    std::vector<Expr> results;
    results.reserve(outputs.size());
    for (const Type& type : outputs)
        results.push_back(graph.Add({External{call, Role::Output, results.size()}, {token.id}, type}));
    return results;
}

Expr Gradient(const External& primitive, Expr result, size_t operand, Expr gradient)
{
    Graph& graph = *result.graph;
    const size_t call = primitive.call;
    if (primitive.role == Role::Surrogate)
        return SummedOverRanks(gradient);
    if (primitive.role == Role::TermOfRank) // The ranks' values differ, so their gradients must not be summed either.
        return TermOfRank(gradient);
    if (primitive.role == Role::Output)
        return graph.Add({External{call, Role::OutputGradient, primitive.index},
                          {result.Operand(0).id, gradient.id},
                          result.Operand(0).GetType()});
    if (primitive.role != Role::Forward)
        ThrowNotSupportedYet("the second derivative of a program's own function");

    // The graph merges equal nodes, so the gradients of all operands share one Backward node.
    const Expr token = graph.Add({External{call, Role::Backward, 0}, {gradient.id}, result.GetType()});
    return graph.Add({External{call, Role::OperandGradient, operand}, {token.id}, result.Operand(operand).GetType()});
}
} // namespace lockstep::ir
