// What an invocation needs from the other ranks when its request splits the minibatch among them.
#pragma once

#include "Execution/Executable.h"

namespace lockstep
{
/// Every call is collective. Distributed/WholeMinibatch implements it.
class Peers
{
public:
    /// Comes before a probe's plan runs, if that plan has exchanges. Returns whether this rank is the leader, which is
    /// the one rank that contributes what must count only once.
    virtual bool BeginProbe(const Executable& probe) = 0;

    /// Returns the sum of the ranks' sizes or, without `addsUp`, the largest.
    virtual size_t CombineSizes(size_t own, bool addsUp) = 0;

    /// Runs a step that is an all-reduce or an all-gather. Both addresses are on the invocation's device.
    virtual void Exchange(const ir::External& step, const void* own, void* result) = 0;

    /// Fills `rows` with the index that each row of `own` has in the whole minibatch, and returns the number of rows
    /// in the whole minibatch. `samples` is the size of this rank's share.
    virtual size_t LocateRows(const SequenceLayout& own, size_t samples, std::vector<double>& rows) = 0;

protected:
    ~Peers() = default;
};
} // namespace lockstep
