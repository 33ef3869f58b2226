// How the ranks come to hold the same: before their first step together, and around a checkpoint.
#pragma once

#include "Distributed/Communicators/Communicator.h"
#include "Gradients/GradientBuckets.h"

namespace lockstep
{
/// A line for each parameter. Uids are left out, since ranks may have made different variables before.
std::string DescribeParameters(const std::vector<Parameter>& parameters);

/// Throws `complaint` on every rank, with the first line that differs, unless all have the same lines.
void RequireSameLines(const ProcessGroup& group, const std::string& lines, const char* activity,
                      std::string_view complaint);

/// Likewise for the description of what is trained.
void RequireSameDescription(const ProcessGroup& group, const std::string& description);

/// Gives every rank the values of rank 0.
void BroadcastParameters(const ProcessGroup& group, const std::vector<Parameter>& parameters);

/// Gives every rank the value that a parameter or constant has on `root`.
void BroadcastValue(const ProcessGroup& group, const CNTK::Variable& stored, size_t root, const char* activity);

/// Gives every rank the text or dictionary of `root`.
void Broadcast(const ProcessGroup& group, std::string& text, size_t root, const char* activity);
void Broadcast(const ProcessGroup& group, CNTK::Dictionary& dictionary, size_t root, const char* activity);

/// Every rank's dictionary, in rank order, on rank 0. The others get none.
std::vector<CNTK::Dictionary> Gather(const ProcessGroup& group, const CNTK::Dictionary& own, const char* activity);

/// Likewise, on every rank.
std::vector<CNTK::Dictionary> AllGather(const ProcessGroup& group, const CNTK::Dictionary& own, const char* activity);

/// Runs `work`. If it throws on any rank, this throws on all.
void SucceedTogether(const ProcessGroup& group, const char* activity, const std::function<void()>& work);
} // namespace lockstep
