// Beginning an epoch on all ranks together.
#pragma once

#include "Lockstep/Epochs.h"

namespace lockstep
{
/// Works like EpochReader::BeginEpoch, but all ranks must call it. If their sites have different files, the epoch
/// covers all of those, and the result is true. Its minibatches must then be read as Balanced shares.
bool BeginSharedEpoch(CNTK::EpochReader& reader, const std::vector<CNTK::Variable>& inputs, size_t epoch,
                      size_t epochSize);
} // namespace lockstep
