// Translates a train command and its network into the terms of the library's EpochSession.
#pragma once

#include "BrainScript/Commands/Commands.h"

#include <Lockstep/EpochSession.h>

namespace lockstep::brainscript
{
/// The result refers to `command`. It has no readers, model or learning rates, which the action supplies in callbacks.
cntk::EpochSessionOptions SessionOptionsOf(const TrainCommand& command, size_t workers);

/// The result has no statistics to compute.
cntk::TrainableModel TrainableModelOf(const Network& network, const SgdSettings& sgd);
} // namespace lockstep::brainscript
