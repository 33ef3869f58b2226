// Builders for a minibatch whose rows are split among several ranks. Compiler/SplitOverRanks.cpp inserts most of these
// nodes by itself. An operator uses them only to choose where and how its sums are exchanged.
#pragma once

#include "IR/Build.h"

namespace lockstep::ir
{
/// The sum of `x` over the ranks (an all-reduce). `x` must have no rows. Where `x` is the same on all ranks already,
/// SplitOverRanks drops the node.
Expr SummedOverRanks(Expr x);

/// Every rank's `x`, along a new first axis (an all-gather). A rank without samples gives zeros. `x` must have no rows,
/// and gets no gradient.
Expr GatheredFromRanks(Expr x, size_t ranks);

/// For each of this rank's rows of `layout`, the index that the row has in the whole minibatch, as a double.
Expr RowsInWholeMinibatch(Graph& graph, size_t layout);

/// This rank's term of `x`, which must have no rows. The ranks' terms add up to `x`. For a sum over the rows, the term
/// is the sum over this rank's rows.
Expr TermOfRank(Expr x);

/// Evaluates to `value`, but is differentiated as if it were `surrogate`, which is never computed. The whole gradient
/// is summed over the ranks in one all-reduce.
Expr WithSummedGradientOf(Expr value, Expr surrogate);
} // namespace lockstep::ir
