#include "Base/Cores.h"

#include <sched.h>

#include <algorithm>
#include <thread>

namespace lockstep
{
CoreSet OwnCores()
{
    cpu_set_t mask;
    // The call fails on a host with more cores than the mask has bits.
    const bool known = sched_getaffinity(0, sizeof mask, &mask) == 0;
    const size_t hostCores = std::thread::hardware_concurrency();
    CoreSet cores;
    for (size_t core = 0; core < cores.size(); ++core)
        cores[core] = known ? CPU_ISSET(core, &mask) : core < hostCores;
    return cores;
}

size_t FairThreadCount(const CoreSet& own, std::span<const CoreSet> ranksOnHost)
{
    double share = 1e-6; // A small head start keeps rounding from making three thirds less than 1.
    for (size_t core = 0; core < own.size(); ++core)
    {
        const auto users = std::ranges::count_if(ranksOnHost, [&](const CoreSet& cores) { return cores[core]; });
        if (own[core])
            share += 1.0 / static_cast<double>(users);
    }
    return std::max<size_t>(1, static_cast<size_t>(share));
}
} // namespace lockstep
