// How the ranks come to hold the same: before their first step together, and around a checkpoint.
#pragma once

#include "Training/Communicator.h"
#include "Training/GradientBuckets.h"

namespace lockstep
{
/// A line for each parameter. Uids are left out, since ranks may have made different variables before.
std::string DescribeParameters(const std::vector<Parameter>& parameters);

/// Throws `complaint` on every rank, with the first line that differs, unless all have the same lines.
void RequireSameLines(const Team& team, const std::string& lines, const char* activity, std::string_view complaint);

/// Likewise for the description of what is trained.
void RequireSameDescription(const Team& team, const std::string& description);

/// Gives every rank the values of rank 0.
void BroadcastParameters(const Team& team, const std::vector<Parameter>& parameters);

/// Gives every rank the value that a parameter or constant has on `root`.
void BroadcastValue(const Team& team, const CNTK::Variable& stored, size_t root, const char* activity);

/// Gives every rank the text or dictionary of `root`.
void Broadcast(const Team& team, std::string& text, size_t root, const char* activity);
void Broadcast(const Team& team, CNTK::Dictionary& dictionary, size_t root, const char* activity);

/// Every rank's dictionary, in rank order, on rank 0. The others get none.
std::vector<CNTK::Dictionary> Gather(const Team& team, const CNTK::Dictionary& own, const char* activity);

/// Likewise, on every rank.
std::vector<CNTK::Dictionary> AllGather(const Team& team, const CNTK::Dictionary& own, const char* activity);

/// Runs `work`. If it throws on any rank, this throws on all.
void SucceedTogether(const Team& team, const char* activity, const std::function<void()>& work);
} // namespace lockstep
