#include "Collectives/SharedProfile.h"

#include "Base/Environment.h"
#include "Base/Profile/Profile.h"
#include "Base/Worker.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace lockstep
{
namespace
{
// A profile that is spread over several files, which CollectProfile must merge.
struct ScatteredProfile
{
    Collectives& ranks;
    LinkCollectives& network;
    std::shared_ptr<Profile> profile;
    std::vector<size_t> senders; // For each file other than rank 0's, the lowest rank that writes to it.
    pid_t process = getpid();
};

std::atomic<ScatteredProfile*>& ProfileToCollect()
{
    static std::atomic<ScatteredProfile*> scattered;
    return scattered;
}

// Returns how many nanoseconds this rank's clock is ahead of rank 0's. Two ranks leave a barrier at the same moment, to
// within the longer time that either spent in it. The round with the smallest such error is used.
int64_t MeasureClock(Collectives& ranks, const WaitContext& wait)
{
    struct Reading
    {
        int64_t left;
        int64_t waited;
    };
    constexpr size_t rounds = 16;
    int64_t ahead = 0;
    int64_t error = INT64_MAX;
    std::vector<Reading> readings;
    for (size_t round = 0; round < rounds; ++round)
    {
        const int64_t entered = ProfileClock();
        ranks.Barrier(wait);
        const int64_t left = ProfileClock();
        ranks.AllGatherInto(readings, {left, left - entered}, wait);
        if (const int64_t bound = std::max(readings[0].waited, left - entered); bound < error)
        {
            error = bound;
            ahead = left - readings[0].left;
        }
    }
    // An offset within the measurement's error is more likely noise than a real difference between the clocks.
    return std::abs(ahead) <= error ? 0 : ahead;
}

void SendFile(ScatteredProfile& scattered, size_t sender, const WaitContext& wait)
{
    LinkCollectives pair(scattered.network, {0, sender});
    TraceFile* file = scattered.profile->Flush();
    std::string events = file && pair.Rank() == 1 ? file->Events() : "";
    size_t bytes = events.size();
    pair.Broadcast(std::as_writable_bytes(std::span(&bytes, 1)), 1, wait);
    events.resize(bytes);
    pair.Broadcast(std::as_writable_bytes(std::span(events)), 1, wait);
    if (file && pair.Rank() == 0)
        file->Append(CurrentTimeBase().run, events);
}
} // namespace

ProfileInfo ProfileInfo::Own()
{
    return {CurrentTimeBase().run, CurrentProfile() != nullptr};
}

bool ShareProfile(Collectives& ranks, LinkCollectives& network, std::span<const ProfileInfo> infos,
                  const WaitContext& wait)
{
    const bool areAllProfiled = std::ranges::all_of(infos, &ProfileInfo::isProfiled);
    SetTimeBase({infos[0].run, areAllProfiled ? MeasureClock(network, wait) : 0, true});
    if (!areAllProfiled)
        return false;

    ScatteredProfile scattered{ranks, network, CurrentProfile(), {}};
    const TraceFile* own = scattered.profile ? scattered.profile->Flush() : nullptr;
    std::vector<uint32_t> files;
    network.AllGatherInto(files, own ? own->Identity() : 0, wait);
    for (auto file = files.begin() + 1; file != files.end(); ++file)
        if (std::ranges::find(files, *file) == file)
            scattered.senders.push_back(static_cast<size_t>(file - files.begin()));
    if (scattered.senders.empty())
        return false;
    ProfileToCollect() = new ScatteredProfile(std::move(scattered));
    return true;
}

void CollectProfile() noexcept
{
    const std::unique_ptr<ScatteredProfile> scattered(ProfileToCollect().exchange(nullptr));
    if (!scattered || scattered->process != getpid())
        return;
    FinishProfile();
    try
    {
        // Rank 0 may have long work to do alone after training, so the usual default timeout does not apply here.
        const WaitContext wait{IsSet("LOCKSTEP_TIMEOUT") ? DefaultTimeout() : Seconds(std::chrono::days(7)),
                               "collecting the profile at the end of the job"};
        Collectives& ranks = scattered->ranks;
        ranks.Barrier(wait);
        for (const size_t sender : scattered->senders)
            if (ranks.Rank() == 0 || ranks.Rank() == sender)
                SendFile(*scattered, sender, wait);
        ranks.Barrier(wait);
    }
    catch (const std::exception& error)
    {
        Log(CNTK::TraceLevel::Warning, fmt::format("each host keeps its own part of the profile: {}", error.what()));
    }
}
} // namespace lockstep
