// Merging the profiles of a job's processes into one timeline.
#pragma once

#include "Collectives/LinkCollectives.h"

namespace lockstep
{
/// The state of a rank's profiler, which the rank sends to the others when it joins the job.
struct ProfileInfo
{
    int64_t run = 0;
    bool isProfiled = false;

    /// Returns this rank's state. Throws if a profile is requested and its file cannot be written.
    static ProfileInfo Own();
};

/// Gives this process rank 0's time base. If all ranks are profiled, they also measure the offsets of their clocks, and
/// find out which of them write to a different file than rank 0. `infos` is indexed by rank.
/// Returns whether some hosts write to a file of their own, so that CollectProfile must run before the process ends.
bool ShareProfile(Collectives& ranks, LinkCollectives& network, std::span<const ProfileInfo> infos,
                  const WaitContext& wait);

/// At the end of a job, appends the files of hosts that do not share rank 0's file system to rank 0's file. If that
/// fails, it logs a warning, and each host keeps its own file.
void CollectProfile() noexcept;
} // namespace lockstep
