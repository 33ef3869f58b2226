// Moving rows between steps and layouts, and closing recurrences.
// A recurrence is written on whole sequences, as a cycle through a Feedback and a delay.
#pragma once

#include "Base/Components.h"
#include "IR/Build.h"

namespace lockstep::ir
{
Expr TableOf(Graph& graph, size_t layout, const RowTable& table);

/// For each row of `indices`, the entry of `dims` that it names among all rows of `x`, or else `fill`, or else zeros.
Expr GatheredRows(Expr x, Expr indices, const Dims& dims, const std::optional<Expr>& fill = {});

/// The reverse: each row of `x` goes into the entry that its index names among all rows of `type`.
Expr ScatteredRows(ReduceOp op, Expr x, Expr indices, const Type& type);

/// The value `offset` steps earlier or, if that is negative, later. `initial` stands in beyond the ends.
Expr Delayed(Expr x, ptrdiff_t offset, Expr initial);

/// Each sequence's row of `x`, at every step of `layout`.
Expr AtEveryStep(Expr x, size_t layout);

/// The sum or the maximum of each sequence, in the layout `batch`.
Expr ReducedOverSteps(ReduceOp op, Expr x, size_t batch);

/// A value that CloseFeedback will define.
Expr OpenFeedback(Graph& graph, const Type& type);
void CloseFeedback(Expr feedback, Expr value);

/// The offset of a delay, and 0 for anything else.
inline ptrdiff_t DelayOf(const Node& node)
{
    return node.As<GatherRows>() ? node.As<GatherRows>()->delay : 0;
}

/// An order in which to compute the nodes. Each cycle is a recurrence, with its members in the order of one step.
std::vector<Component> OrderOf(const Graph& graph);
} // namespace lockstep::ir
