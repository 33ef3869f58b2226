// What the ranks do before their first step together.
#pragma once

#include "Training/Communicator.h"
#include "Training/GradientBuckets.h"

namespace lockstep
{
/// A learner that can say what must be the same on all ranks, a line at a time.
class Describable
{
public:
    virtual ~Describable() = default;
    virtual std::string Description() const = 0;
};

/// A line for each parameter. Uids are left out, since ranks may have made different variables before.
std::string DescribeParameters(const std::vector<Parameter>& parameters);

/// Throws on every rank, with the first line that differs, unless all have the same description.
void RequireSameDescription(const Team& team, const std::string& description);

/// Gives every rank the values of rank 0.
void BroadcastParameters(const Team& team, const std::vector<Parameter>& parameters);
} // namespace lockstep
