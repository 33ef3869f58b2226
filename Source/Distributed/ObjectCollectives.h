// Collectives for text and dictionaries, and for errors. All ranks of the group must make the same calls together.
// `activity` names the call in the message of a timeout or a mismatch.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Lockstep/Dictionary.h"

#include <functional>

namespace lockstep
{
/// Gives every rank the text or dictionary of `root`.
void Broadcast(const ProcessGroup& group, std::string& text, size_t root, const char* activity);
void Broadcast(const ProcessGroup& group, CNTK::Dictionary& dictionary, size_t root, const char* activity);

/// Returns every rank's dictionary, in rank order, on rank 0. The other ranks get an empty list.
std::vector<CNTK::Dictionary> Gather(const ProcessGroup& group, const CNTK::Dictionary& own, const char* activity);

/// Returns every rank's dictionary, in rank order, on every rank.
std::vector<CNTK::Dictionary> AllGather(const ProcessGroup& group, const CNTK::Dictionary& own, const char* activity);

/// Returns every rank's text, in rank order, on every rank.
std::vector<std::string> AllGather(const ProcessGroup& group, std::string own, const char* activity);

/// Unless all ranks have the same lines, throws `complaint` on every rank, with the first line that differs.
void RequireSameLines(const ProcessGroup& group, const std::string& lines, const char* activity,
                      std::string_view complaint);

/// Runs `work`. If it throws on any rank, this throws on all ranks.
void SucceedTogether(const ProcessGroup& group, const char* activity, const std::function<void()>& work);

/// Runs `work` on rank 0 while the other ranks wait. If `work` throws, this throws on every rank.
void RunOnRankZero(const ProcessGroup& group, const char* activity, const std::function<void()>& work);

/// Returns whether `own` is true on any rank.
bool IsTrueOnAnyRank(const ProcessGroup& group, bool own, const char* activity);
} // namespace lockstep
