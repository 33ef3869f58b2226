#include "Training/PassPools.h"

#include "Graph/PrimitiveFunction.h"
#include "Graph/Traversal.h"

#include <algorithm>

namespace lockstep
{
namespace
{
bool HasDynamicAxes(const Variable& variable)
{
    return !variable.DynamicAxes().empty();
}

bool MayCrossSamples(const FunctionPtr& function)
{
    if (HasProperty(function, &Operator::crossesSamples) || HasProperty(function, &Operator::fixesBatchSize))
        return true;
    return !function->IsBlock() && !HasProperty(function, &Operator::forwardsOperands) &&
           std::ranges::any_of(function->Inputs(), HasDynamicAxes) &&
           !std::ranges::all_of(function->Outputs(), HasDynamicAxes);
}

// Looks only at the operators, so it needs no plan. If it returns false, the pass needs nothing from the other ranks.
bool MayNeedPeers(const Request& request)
{
    if (request.scope == BatchScope::Local)
        return false;
    const std::vector<FunctionPtr> functions = NestedFunctionsOf(request.Variables());
    if (std::ranges::any_of(functions, [](const FunctionPtr& f) { return HasProperty(f, &Operator::assigns); }))
        return true;
    const bool mayDraw = request.mode == Request::Mode::Inference && !RandomFunctionsOf(request.Variables()).empty();
    return request.scope != BatchScope::PerRank && (mayDraw || std::ranges::any_of(functions, MayCrossSamples) ||
                                                    !std::ranges::all_of(request.sums, HasDynamicAxes));
}
} // namespace

void PassPools::SetTables(std::vector<size_t> tables)
{
    if (!tables.empty())
        m_entries.clear();
    m_request.tables = std::move(tables);
}

InvocationPool& PassPools::For(const ValueMap& outputs, const std::vector<Variable>& graph,
                               const DeviceDescriptor& device, BatchScope scope, size_t ranks)
{
    for (const Entry& entry : m_entries)
    {
        const std::vector<Variable>& fetched = entry.pool->GetRequest().outputs;
        if (entry.wanted == scope && entry.ranks == ranks && entry.pool->Device() == device &&
            fetched.size() == outputs.size() &&
            std::ranges::all_of(fetched, [&](const Variable& output) { return outputs.contains(output); }))
            return *entry.pool;
    }
    Request request = m_request;
    request.outputs = SortedKeys(outputs);
    request.scope = scope;
    request.ranks = ranks;
    RequireInGraph(request.outputs, graph);

    std::unique_ptr<InvocationPool> pool;
    if (MayNeedPeers(request))
    {
        pool = std::make_unique<InvocationPool>(request, device, m_state);
        if (const std::shared_ptr<const Executable> only = pool->OnlyExecutable(); only && !only->NeedsPeers())
            pool.reset();
    }
    request.scope = BatchScope::Local;
    if (!pool)
        pool = std::make_unique<InvocationPool>(std::move(request), device, m_state);
    m_entries.push_back({scope, ranks, std::move(pool)});
    return *m_entries.back().pool;
}
} // namespace lockstep
