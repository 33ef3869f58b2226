// Joining the workers' minibatches into one.
#pragma once

#include "Lockstep/Dictionary.h"
#include "Lockstep/Value.h"

namespace lockstep
{
/// Turns one worker's minibatch into a dictionary that can be sent. Null gives an empty dictionary.
CNTK::Dictionary PartOfMinibatch(const CNTK::ValuePtr& value);

/// Joins the workers' parts along their last axis. Returns null if all are empty.
CNTK::ValuePtr JoinMinibatch(const std::vector<CNTK::Dictionary>& parts, const CNTK::DeviceDescriptor& device);
} // namespace lockstep
