// Stops a job whose readers do not give the ranks one minibatch between them.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Distributed/Vote.h"
#include "Execution/Invocation/Arguments.h"

namespace lockstep
{
/// Notes where a rank's samples came from. Values that a program makes by itself are not checked.
class DataCheck
{
public:
    /// Adds a minibatch that the ranks of `group` are to share. `isDividedByCaller` says that it is a share even if its
    /// reader was not told the number of ranks.
    void Note(const Arguments& arguments, const ProcessGroup& group, bool isDividedByCaller = false);

    /// Lets the ranks have the same samples, as they may in a test.
    void AllowSameSamples() { m_hasOtherValues = true; }

    /// Says that the next minibatch may be one of several in an update.
    void ExpectAccumulation() { m_accumulates = true; }

    struct Votes
    {
        Vote dividedData; ///< Cast by the ranks whose readers divide their data among the group.
        Vote samples;     ///< Cast by the ranks that got all of their values from readers.
    };

    Votes Cast(size_t step) const;

    /// Takes the sums of the votes of all ranks, and calls Compare if they suggest a fault.
    void Judge(const Votes& sums, const ProcessGroup& group) const;

    /// Throws on all ranks if their divided readers have different data, or if they all have the same samples. All
    /// ranks must call it together.
    void Compare(const ProcessGroup& group) const;

private:
    uint64_t SamplesDigest() const { return m_hasOtherValues ? 0 : m_samples; }

    // A digest is 0 if there is nothing to digest.
    uint64_t m_dividedData = 0;
    uint64_t m_dividedOrder = 0;
    uint64_t m_samples = 0;
    bool m_hasOtherValues = false;
    bool m_accumulates = false;
    std::shared_ptr<const SourceIdentity> m_source;
};

/// Throws on all ranks unless their shares are cut from the same data in the same order. All ranks must call it
/// together.
void RequireSameData(const Arguments& share, const ProcessGroup& group, bool isDividedByCaller = false);

/// Returns the origin of a share that a reader cut for this rank without being asked to, or null if there is none.
const SampleOrigin* DefaultShareIn(const Arguments& arguments);

/// Throws if a rank is about to test on a default share while the other ranks do not test on theirs. The first test on
/// such a reader waits for the other ranks, unless the reader is used for training too.
void RequireAllRanksTest(const Arguments& arguments);
} // namespace lockstep
