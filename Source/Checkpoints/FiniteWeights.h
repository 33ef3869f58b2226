// Finds parameters and running statistics that have become NaN or infinite. Infinite weights that were there before,
// such as the forbidden transitions of a CRF, do not count.
#pragma once

#include "Checkpoints/CheckpointFiles.h"
#include "Training/Replica.h"

namespace lockstep
{
/// Compares a trainer's weights with those that it had when this object was made.
class DivergenceCheck
{
public:
    /// The replica must outlive this object.
    explicit DivergenceCheck(const Replica& replica);

    /// Names the first weight that has diverged and the step, or returns an empty text. It reads all of this rank's
    /// weights, and does not communicate.
    std::string Finding() const;

private:
    const Replica& m_replica;
    std::vector<size_t> m_infinities; // For each weight.
};

/// Throws the error with which a session stops, unless `finding` is empty.
void RequireNoFinding(const std::string& finding);

/// Throws if the weights of `model`, which is about to be saved, have diverged from those in `files`.
void RequireNoDivergenceSince(const CheckpointFiles& files, const CNTK::Dictionary& model, const Replica& replica);
} // namespace lockstep
