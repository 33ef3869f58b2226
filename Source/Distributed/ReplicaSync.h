// Makes the ranks' replicas of a model equal before their first step. All ranks of the group must call these together.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Gradients/Gradients.h"

#include <functional>

namespace lockstep
{
/// Returns a line for each parameter. Uids are left out, because they depend on which other variables a rank has made.
std::string DescribeParameters(const std::vector<Parameter>& parameters);

/// The line of a constant that cannot be broadcast, because it is read-only or sparse, includes a hash of its values.
std::string DescribeConstants(const std::vector<CNTK::Variable>& constants);

/// Throws on every rank, quoting the first line that differs, unless all ranks describe the same training.
void RequireSameDescription(const ProcessGroup& group, const std::string& description);

/// Gives every rank the parameter values of rank 0.
void BroadcastParameters(const ProcessGroup& group, const std::vector<Parameter>& parameters);

/// Gives every rank rank 0's value of each constant that differs. A constant is left alone if `isRanksOwn` returns
/// true for its index on all ranks.
void BroadcastConstants(const ProcessGroup& group, const std::vector<CNTK::Variable>& constants,
                        const std::function<bool(size_t)>& isRanksOwn);

/// Gives every rank the value that a parameter or constant has on `root`.
void BroadcastValue(const ProcessGroup& group, const CNTK::Variable& stored, size_t root, const char* activity);
} // namespace lockstep
