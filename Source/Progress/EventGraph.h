// A model as TensorBoard draws it.
#pragma once

#include "Lockstep/Function.h"

#include <Events.pb.h>

namespace lockstep
{
/// Returns a graph with a node for each primitive and each leaf. A block becomes a scope that can be opened.
tensorboard::Graph EventGraphOf(const CNTK::FunctionPtr& model);
} // namespace lockstep
