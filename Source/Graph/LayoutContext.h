// The questions about sequence layouts that an operator may ask while it is lowered.
#pragma once

#include "IR/Sequences.h"
#include "Lockstep/Axis.h"

namespace lockstep
{
/// Where the sequence lengths of a layout come from when a plan runs.
enum class LayoutOrigin : uint8_t
{
    Arguments, ///< The arguments with the layout's dynamic axes. ToBatch may fix another number of rows.
    Counts,    ///< The data says how often each step of the source layout is repeated.
    Lengths,   ///< The data has a length for each row of the source layout.
    State,     ///< The steps that a delay carries over from one minibatch to the next.
    Nonzeros,  ///< The elements that a sparse argument stores.
};

class LayoutContext
{
public:
    /// The layout with one row for each sequence of `layout`.
    virtual size_t BatchOf(size_t layout) = 0;
    virtual bool IsSequence(size_t layout) const = 0;

    /// A layout whose lengths are computed from `data` while the plan runs. No sequence may be longer than `limit`.
    virtual size_t Derived(LayoutOrigin origin, ir::Expr data, const std::vector<CNTK::Axis>& axes, size_t limit) = 0;

    /// The length of the longest sequence. Asking ties the plan to that length, so another length needs a new plan.
    virtual size_t Steps(size_t layout) = 0;

    /// Moves `x` to `layout`. It must have the same sequence lengths, or no sequence axis.
    virtual ir::Expr Along(ir::Expr x, size_t layout) = 0;

protected:
    ~LayoutContext() = default;
};
} // namespace lockstep
