// All that a plan knows of the lengths of sequences.
#pragma once

#include "IR/Type.h"

namespace lockstep::ir
{
/// A double for each row of its layout, which the host works out from the layouts of a minibatch. Those that name a row
/// of `source` name one of the same sequence, or have -1 where there is none.
struct RowTable
{
    enum class Kind : uint8_t
    {
        Step,      ///< The row's place in its sequence.
        Length,    ///< The length of its sequence in `source`.
        FirstRow,  ///< The first row of its sequence in `source`.
        StepStart, ///< In row t, the row at which step t begins. Adding a FirstRow gives that sequence's step t.
        Picked,    ///< In a layout that was made from counts, the step that the row repeats.
        Padded,    ///< The row's place if every sequence were padded to `offset` steps.
        Shifted,   ///< The row that is `offset` steps earlier.
        Matching,  ///< The same step in `source` or, if its sequences all have one step, that one.

        /// Where Shifted has none, the step of `source` if that were put before the sequence or, with a negative
        /// offset, after it. A single step serves for all.
        Edge,

        /// Like Edge, for the sequences that go on from the earlier minibatch whose last steps are `source`.
        Carried,

        /// The step of `source` when the two sequences end together, or `source` ends one `between` sooner.
        Tail,
    };

    Kind kind = Kind::Step;
    size_t source = NoLayout;
    ptrdiff_t offset = 0;
    size_t between = NoLayout;

    auto operator<=>(const RowTable&) const = default;
};
} // namespace lockstep::ir
