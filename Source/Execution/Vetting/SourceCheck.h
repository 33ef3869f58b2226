// Checks a minibatch source's shares and its checkpoints. Each step needs a source of its own, and they may be in
// different processes. All of those sources must start at the same place.
#pragma once

#include "Execution/Vetting/Findings.h"

namespace lockstep::vetting
{
/// Reads whole minibatches, and returns a record with a digest of each sequence and some of the source's states.
Dictionary RecordSource(CNTK::MinibatchSource& source, size_t minibatchSize);

/// Reads one worker's shares of the record's minibatches, and returns their digests.
Dictionary RecordShare(CNTK::MinibatchSource& source, const Dictionary& record, size_t workers, size_t rank);

/// `shares` has the result of RecordShare for each rank.
Finding CompareShares(const Dictionary& record, const std::vector<Dictionary>& shares);

/// Gives a new source the record's states, and compares the minibatches that follow with the recorded ones.
Finding ResumeSource(CNTK::MinibatchSource& source, const Dictionary& record);
} // namespace lockstep::vetting
