// The exchange by which the sites of a job find out whether they read the same file.
#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/MergeCoordinator.h"
#include "Lockstep/Workers.h"
#include "Readers/SiteData.h"

namespace lockstep
{
std::vector<SiteFile> GatherSiteFiles(const SiteFile& own)
{
    constexpr const char* activity = "its first share of a reader (see data=same)";
    const ProcessGroup job = ProcessGroupOf(CNTK::InitializeDistributed());
    MergeCoordinator::Await(job, activity);
    std::vector<SiteFile> all;
    job.AllGatherInto(all, own, job.WaitContextFor(activity));
    return all;
}
} // namespace lockstep
