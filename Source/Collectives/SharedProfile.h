// One timeline for the processes of a job.
#pragma once

#include "Collectives/Job.h"

namespace lockstep
{
/// What a rank tells the others when it joins.
struct ProfileInfo
{
    int64_t run = 0;
    bool isProfiled = false;

    /// Throws if the profile cannot be written.
    static ProfileInfo Own();
};

/// Gives this process rank 0's epoch. If all ranks are profiled, they also compare their clocks and their files.
void ShareProfile(Job& job, std::span<const ProfileInfo> infos, const WaitContext& wait);

/// If some hosts write to a file of their own, sends those to rank 0's. It never throws, and on a failure the files
/// stay.
void CollectProfile() noexcept;
} // namespace lockstep
