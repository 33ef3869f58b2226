// The arithmetic of block momentum: the ranks' changes to the parameters, summed and passed through a momentum.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Gradients/GradientBuckets.h"
#include "Serialization/Entries.h"

namespace lockstep
{
/// A copy shares its memory with the original.
class BlockFilter
{
public:
    explicit BlockFilter(std::vector<Parameter> parameters);

    /// Takes the parameters as they are for the start of a block, unless it has one.
    void EnsureStart();

    /// Until the next block begins, the parameters may change without that counting as a step.
    void ForgetStart() { m_hasStart = m_isStartShared = false; }

    /// Moves all ranks from the start of the block by the filtered sum of their changes, and starts another.
    void Merge(const ProcessGroup& group, double momentum, double rate, bool isNesterov);

    /// For a block without samples, which moves nothing. It only makes sure that the ranks are at the same place.
    void ShareStart(const ProcessGroup& group);

    ValueList SavedVelocities() const;

    /// Throws unless they fit.
    BlockFilter WithVelocities(const ValueList& saved) const;

private:
    struct Tensors
    {
        NDArrayViewPtr start;
        NDArrayViewPtr change;
        NDArrayViewPtr velocity;
    };

    std::vector<Parameter> m_parameters;
    std::vector<Tensors> m_tensors;
    bool m_hasStart = false;
    bool m_isStartShared = false;
};
} // namespace lockstep
