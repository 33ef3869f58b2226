#include "IR/Ranks.h"

namespace lockstep::ir
{
namespace
{
Expr Exchanged(External::Role role, Expr x, const Type& result)
{
    const Type& sent = x.GetType();
    return x.graph->Add({External{sent.RowSize(), role, static_cast<size_t>(sent.element)}, {x.id}, result});
}
} // namespace

Expr SummedOverRanks(Expr x)
{
    return Exchanged(External::Role::SumOverRanks, x, x.GetType());
}

Expr GatheredFromRanks(Expr x, size_t ranks)
{
    Type all = x.GetType();
    all.dims.insert(all.dims.begin(), ranks);
    return Exchanged(External::Role::GatherFromRanks, Detached(x), all);
}

Expr RowsInWholeMinibatch(Graph& graph, size_t layout)
{
    return graph.Add({External{layout, External::Role::RowsInWhole, 0}, {}, {DataType::Double, {}, layout}});
}

Expr TermOfRank(Expr x)
{
    return x.graph->Add({External{0, External::Role::TermOfRank, 0}, {x.id}, x.GetType()});
}

Expr WithSummedGradientOf(Expr value, Expr surrogate)
{
    return value.graph->Add(
        {External{0, External::Role::Surrogate, 0}, {Detached(value).id, surrogate.id}, value.GetType()});
}
} // namespace lockstep::ir
