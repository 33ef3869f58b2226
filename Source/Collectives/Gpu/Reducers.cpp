#include "Collectives/Gpu/Reducers.h"

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Collectives/Gpu/RingReducer.h"
#include "Collectives/Gpu/StagedReducer.h"
#include "Tensor/GpuLoader.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>

namespace lockstep
{
namespace
{
// By what NCCL goes by: the bus id, which the slices of a partitioned card share, and NCCL_HOSTID or the host name.
bool AnyGpuIsShared(Collectives& control, const DeviceDescriptor& device, const WaitContext& wait)
{
    struct Seat
    {
        std::array<char, 16> gpu;
        size_t host;

        auto operator<=>(const Seat&) const = default;
    };
    const size_t host = std::hash<std::string>()(TextSetting("NCCL_HOSTID", HostName()));
    std::vector<Seat> seats;
    control.AllGatherInto(seats, {RequireGpu(device.Id()).busId, host}, wait);
    return std::set(seats.begin(), seats.end()).size() != seats.size();
}

// Null on all ranks, with the reason, unless all can use NCCL.
std::unique_ptr<GpuRing> TryNccl(Collectives& control, const DeviceDescriptor& device, const WaitContext& wait,
                                 std::string& whyNot)
{
    if (AnyGpuIsShared(control, device, wait))
    {
        whyNot = "some ranks share a GPU, which NCCL refuses: start one rank for each GPU";
        return nullptr;
    }
    using Reason = std::array<char, 512>;
    Reason own{};
    std::unique_ptr<GpuRing> ring;
    try
    {
        ring = Gpu::Of(device).Driver().NewRing();
    }
    catch (const std::runtime_error& error)
    {
        fmt::format("on rank {}, {}", control.Rank(), error.what()).copy(own.data(), own.size() - 1);
    }
    std::vector<Reason> reasons;
    control.AllGatherInto(reasons, own, wait);
    whyNot = std::ranges::max(reasons).data();
    return whyNot.empty() ? std::move(ring) : nullptr;
}

struct Closing
{
    Collectives& control;
    pid_t process;
};

// Registered after the CUDA driver's exit handler, and so run before it.
void CloseAtExit(int status, void* argument)
{
    const std::unique_ptr<Closing> closing(static_cast<Closing*>(argument));
    if (getpid() == closing->process)
        CloseGpuReducers(closing->control, status != 0 || closing->control.HasFailed());
}

std::unique_ptr<DeviceCollectives> NewReducer(Collectives& control, const DeviceDescriptor& device,
                                              const WaitContext& wait)
{
    if (const GpuRoute route = control.GpuReducers().route; route != GpuRoute::ThroughHost)
    {
        std::string whyNot;
        if (std::unique_ptr<GpuRing> ring = TryNccl(control, device, wait, whyNot))
        {
            auto reducer = std::make_unique<RingReducer>(Gpu::Of(device), std::move(ring), control, wait);
            on_exit(CloseAtExit, new Closing{control, getpid()});
            return reducer;
        }
        if (route == GpuRoute::Nccl)
            ThrowRuntimeError("the back end nccl is not available: {}", whyNot);
        if (control.Rank() == 0)
            Log(CNTK::TraceLevel::Warning,
                fmt::format("gradients go through host memory, which is slower, because {}", whyNot));
    }
    return std::make_unique<StagedReducer>(device, control);
}
} // namespace

DeviceCollectives& CollectivesFor(Collectives& control, const DeviceDescriptor& device, const WaitContext& wait)
{
    if (!IsGpu(device))
        return control;
    std::unique_ptr<DeviceCollectives>& reducer = control.GpuReducers().reducers[device.Id()];
    if (!reducer)
        reducer = NewReducer(control, device, wait);
    return *reducer;
}

void CloseGpuReducers(Collectives& control, bool hasFailed)
{
    for (const auto& [id, reducer] : control.GpuReducers().reducers)
        if (auto* ring = dynamic_cast<RingReducer*>(reducer.get()))
            ring->Close(hasFailed);
}

bool HasGpuReducerFailed(Collectives& control)
{
    return std::ranges::any_of(control.GpuReducers().reducers,
                               [](const auto& entry) { return !entry.second || entry.second->HasFailed(); });
}
} // namespace lockstep
