// The CPU quotas that a container or a service manager sets through control groups (cgroups), of version 1 or 2.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace lockstep
{
/// A limit on the processor time of all the processes in one cgroup together.
struct CpuQuota
{
    /// The device and inode of the cgroup's folder, which are the same for all of its processes.
    std::array<uint64_t, 2> cgroup{};

    /// How many cores the cgroup may keep busy, such as 1.5. It is 0 if there is no limit.
    double cores = 0;
};

/// The quotas of a process's cgroup and of the cgroups that contain it. Ranks exchange this as plain bytes.
using CpuQuotas = std::array<CpuQuota, 8>;

/// Reads this process's quotas. `root` is put before the paths of /proc and /sys, so that a test can supply its own.
CpuQuotas OwnCpuQuotas(const std::string& root = "");

/// Returns the most threads that a rank with the quotas `own` should run, which is at least 1. `ranksOnHost` has the
/// quotas of every rank on the host, including this one. The ranks within a cgroup divide its quota equally.
size_t ThreadsWithinQuotas(const CpuQuotas& own, std::span<const CpuQuotas> ranksOnHost);
} // namespace lockstep
