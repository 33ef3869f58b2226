// The arithmetic of merging the models of ranks that have trained separately: block momentum and model averaging.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Gradients/GradientBuckets.h"
#include "Serialization/Entries.h"
#include "Serialization/StoredValues.h"

namespace lockstep
{
/// Keeps the parameters' values at the start of a block, and the block momentum. Every rank must call the functions
/// that take a process group. A copy of a filter shares its memory with the original.
class BlockFilter
{
public:
    explicit BlockFilter(std::vector<Parameter> parameters);

    /// Takes the parameters' present values as the start of a block.
    void StartBlock();

    /// Calls StartBlock unless a block has been started.
    void EnsureStart();

    /// Ends the block, so that a change to the parameters before the next EnsureStart does not count as training.
    void ForgetStart() { m_hasStart = m_isStartShared = false; }

    /// Sums the ranks' changes since the start of the block, passes the sum through the momentum, and applies the
    /// result to the start. That gives every rank the same parameters, from which the next block starts.
    void Merge(const ProcessGroup& group, double momentum, double rate, bool isNesterov);

    /// Replaces the parameters with their weighted sum over the ranks, in which this rank has `weight`. It needs no
    /// start of a block, and no memory.
    void Average(const ProcessGroup& group, double weight);

    /// Gives every rank the parameters of rank 0, unless that has been done since the last ForgetStart. It takes the
    /// place of Merge for a block without samples.
    void ShareStart(const ProcessGroup& group);

    /// Returns the momentum term of each parameter. The list is empty until a block has been started.
    ValueList SavedVelocities(Values values) const;

    /// Returns a filter with the saved momentum terms and no started block. Throws unless they fit the parameters.
    BlockFilter WithVelocities(const ValueList& saved) const;

private:
    struct Tensors
    {
        NDArrayViewPtr start;
        NDArrayViewPtr change;
        NDArrayViewPtr velocity;
    };

    void AllReduce(const ProcessGroup& group, const std::function<NDArrayView&(size_t parameter)>& prepareTerm);

    std::vector<Parameter> m_parameters;
    std::vector<Tensors> m_tensors;
    bool m_hasStart = false;
    bool m_isStartShared = false;
};
} // namespace lockstep
