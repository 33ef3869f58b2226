// The state of truncated sequences in a checkpoint, so that a resumed run goes on with them.
#pragma once

#include "Execution/Invocation/CarriedState.h"
#include "Lockstep/Function.h"

namespace lockstep
{
/// Adds nothing if there is no state.
void AddCarriedState(CNTK::Dictionary& host, const CarriedState::Snapshot& state, const CNTK::FunctionPtr& graph);

/// Throws if it is damaged, or that of another graph.
CarriedState::Snapshot CarriedStateIn(const CNTK::Dictionary& host, const CNTK::FunctionPtr& graph);
} // namespace lockstep
