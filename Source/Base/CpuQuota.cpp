#include "Base/CpuQuota.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

namespace lockstep
{
namespace
{
// A place where a cgroup hierarchy is mounted. A container often sees only the part of it below the cgroup `top`.
struct CgroupMount
{
    bool isVersion2;
    std::string top;
    std::string folder;
};

bool ListsCpuController(const std::string& commaSeparated)
{
    return (',' + commaSeparated + ',').find(",cpu,") != std::string::npos;
}

std::vector<CgroupMount> CpuCgroupMounts(const std::string& root)
{
    // The usual places are always tried, because a sandbox may hide or leave out the table of mounts.
    std::vector<CgroupMount> mounts{{true, "", "/sys/fs/cgroup"}, {false, "", "/sys/fs/cgroup/cpu"}};
    std::ifstream table(root + "/proc/self/mountinfo");
    for (std::string line; std::getline(table, line);)
    {
        std::string unused;
        std::string top;
        std::string folder;
        std::string type;
        std::string options;
        std::istringstream(line) >> unused >> unused >> unused >> top >> folder;
        std::istringstream(line.substr(std::min(line.find(" - "), line.size()))) >> unused >> type >> unused >> options;
        if (type == "cgroup2" || (type == "cgroup" && ListsCpuController(options)))
            mounts.push_back({type == "cgroup2", top == "/" ? "" : top, folder});
    }
    return mounts;
}

// Returns the path of this process's cgroup within the mount, such as "/a/b". It is empty for the mount's top.
std::string OwnCgroupIn(const CgroupMount& mount, const std::string& root)
{
    std::ifstream file(root + "/proc/self/cgroup");
    for (std::string id, controllers, path;
         std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);)
        if ((mount.isVersion2 ? id == "0" : ListsCpuController(controllers)) && path.starts_with(mount.top + '/'))
            return path.substr(mount.top.size());
    return "";
}

CpuQuota QuotaOfCgroup(const std::string& folder, bool isVersion2)
{
    // Without a limit, version 2 has the word "max" for the time, and version 1 has -1.
    double time = 0;
    double period = 0;
    if (isVersion2)
    {
        std::ifstream(folder + "/cpu.max") >> time >> period;
    }
    else
    {
        std::ifstream(folder + "/cpu.cfs_quota_us") >> time;
        std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    struct stat status = {};
    if (time <= 0 || period <= 0 || stat(folder.c_str(), &status) != 0)
        return {};
    return {{status.st_dev, status.st_ino}, time / period};
}
} // namespace

CpuQuotas OwnCpuQuotas(const std::string& root)
{
    std::vector<CpuQuota> found;
    for (const CgroupMount& mount : CpuCgroupMounts(root))
        for (std::string path = OwnCgroupIn(mount, root);; path.erase(path.rfind('/')))
        {
            const CpuQuota quota = QuotaOfCgroup((root + mount.folder).append(path), mount.isVersion2);
            if (quota.cores > 0 && std::ranges::count(found, quota.cgroup, &CpuQuota::cgroup) == 0)
                found.push_back(quota);
            if (path.empty())
                break;
        }
    // If there are too many, the tightest are kept.
    CpuQuotas quotas;
    std::ranges::partial_sort_copy(found, quotas, {}, &CpuQuota::cores, &CpuQuota::cores);
    return quotas;
}

size_t ThreadsWithinQuotas(const CpuQuotas& own, std::span<const CpuQuotas> ranksOnHost)
{
    size_t threads = SIZE_MAX;
    for (const CpuQuota& quota : own)
    {
        if (quota.cores == 0)
            continue;
        const auto users = std::ranges::count_if(ranksOnHost, [&](const CpuQuotas& quotas) {
            return std::ranges::count(quotas, quota.cgroup, &CpuQuota::cgroup) != 0;
        });
        // The share is rounded down, because the kernel suspends the whole cgroup whenever it exceeds its quota.
        threads = std::min(threads, static_cast<size_t>(quota.cores / static_cast<double>(users)));
    }
    return std::max<size_t>(1, threads);
}
} // namespace lockstep
