// Joining the workers' minibatches into one.
#pragma once

#include "Lockstep/Dictionary.h"
#include "Lockstep/Value.h"

namespace lockstep
{
/// In a form that can travel. Null gives an empty dictionary.
CNTK::Dictionary PartOfMinibatch(const CNTK::ValuePtr& value);

/// Joins them along their last axis. Null if all are empty.
CNTK::ValuePtr JoinMinibatch(const std::vector<CNTK::Dictionary>& parts, const CNTK::DeviceDescriptor& device);
} // namespace lockstep
