// The state of truncated sequences in a checkpoint, so that a resumed run goes on with them.
#pragma once

#include "Execution/Invocation/CarriedState.h"
#include "Lockstep/Function.h"

namespace lockstep
{
/// Adds the state that the graph's recurrences carry to `host`, or nothing if they carry none.
void AddCarriedState(CNTK::Dictionary& host, const CarriedState::Snapshot& state, const CNTK::FunctionPtr& graph);

/// Returns the key under which AddCarriedState puts the state.
const wchar_t* CarriedStateKey();

/// Reads the state that AddCarriedState saved. Throws if that state is damaged, or belongs to another graph.
CarriedState::Snapshot CarriedStateIn(const CNTK::Dictionary& host, const CNTK::FunctionPtr& graph);
} // namespace lockstep
