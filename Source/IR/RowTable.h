// Row tables, which are the only way in which a plan learns the lengths of its sequences.
#pragma once

#include "IR/Type.h"

namespace lockstep::ir
{
/// One double for each row of the node's layout, which the host computes for each minibatch. Some kinds give the index
/// of a row in the layout `source`. That row belongs to the same sequence, and the index is -1 if there is no such row.
struct RowTable
{
    enum class Kind : uint8_t
    {
        Step,      ///< The row's time step within its sequence.
        Length,    ///< The length of the row's sequence in `source`.
        FirstRow,  ///< The first row of the row's sequence in `source`.
        StepStart, ///< Row t holds the row at which step t begins. Adding a FirstRow gives that sequence's step t.
        Picked,    ///< In a layout that was made from repeat counts, the original step that the row repeats.
        Padded,    ///< The index that the row would have if every sequence were padded to `offset` steps.
        Shifted,   ///< The row that is `offset` steps earlier.
        Matching,  ///< The row of the same step in `source`, or of the only step if all its sequences have one.

        /// The row of the initial state `source` to use where Shifted gives -1. The initial state is treated as coming
        /// before the sequence or, if `offset` is negative, after it. An initial state of one step serves all rows.
        Edge,

        /// Like Edge, for a truncated sequence that continues from the previous minibatch. `source` holds that
        /// minibatch's last steps.
        Carried,

        /// The row of `source` when the two sequences are aligned at their ends. If `between` is set, `source` ends
        /// earlier by the length of the sequence in that layout.
        Tail,
    };

    Kind kind = Kind::Step;
    size_t source = NoLayout;
    ptrdiff_t offset = 0;
    size_t between = NoLayout;

    auto operator<=>(const RowTable&) const = default;
};
} // namespace lockstep::ir
