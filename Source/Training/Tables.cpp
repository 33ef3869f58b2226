#include "Training/Tables.h"

#include "Execution/Lowering/Lowering.h"
#include "Graph/PrimitiveFunction.h"
#include "Graph/Traversal.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// For a parameter below this size, a dense gradient costs no more than a list of rows.
constexpr size_t SmallestTableBytes = size_t{64} << 10;

// An input that is declared dense may still be fed sparse values. That is expected only from this width on, because
// each table costs the ranks one more exchange in every step.
constexpr size_t NarrowestUndeclared = 4096;

bool MayBeSparse(const Variable& variable)
{
    const NDShape& shape = variable.Shape();
    return !shape.IsUnknown() && shape.Rank() != 0 &&
           (variable.IsSparse() || (variable.IsInput() && shape[0] >= NarrowestUndeclared));
}

bool PicksByIndex(const CNTK::FunctionPtr& function)
{
    return HasProperty(function, &Operator::picksByIndex);
}
} // namespace

std::vector<size_t> TablesOf(Request request, const std::vector<Variable>& graph, bool hasPlan)
{
    const auto shapeOf = [&](size_t leaf) { return request.leaves[leaf].GetValue()->Shape(); };
    std::vector<size_t> tables;
    for (size_t leaf = 0; leaf < request.leaves.size(); ++leaf)
        if (ByteSize(request.leaves[leaf].GetDataType(), shapeOf(leaf)) >= SmallestTableBytes)
            tables.push_back(leaf);

    if (!hasPlan)
    {
        std::erase_if(tables, [&](size_t leaf) {
            return std::ranges::none_of(graph, [words = shapeOf(leaf).Dimensions().back()](const Variable& variable) {
                return MayBeSparse(variable) && variable.Shape()[0] == words;
            });
        });
        return tables;
    }

    Sizes sizes;
    for (const Variable& variable : graph)
        if (variable.IsInput() && MayBeSparse(variable))
            sizes.sparse.emplace_back(variable, Sparsity::Any);
    if (tables.empty() ||
        (sizes.sparse.empty() && std::ranges::none_of(NestedFunctionsOf(request.Variables()), PicksByIndex)))
        return {};
    request.tables = tables;
    const Executable trial = CompileRequest(request, true, sizes);
    std::erase_if(tables, [&](size_t leaf) {
        return std::ranges::count(trial.plan.rowParts, leaf, &compiler::RowPart::leaf) == 0;
    });
    return tables;
}
} // namespace lockstep
