#include "Collectives/Gpu/Reducers.h"

#include "Base/Environment.h"
#include "Base/Worker.h"
#include "Collectives/Gpu/RingReducer.h"
#include "Tensor/GpuLoader.h"
#include "Tensor/Storage.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

namespace lockstep
{
namespace
{
// For ranks that share a GPU, which NCCL refuses.
class StagedReducer final : public Reducer
{
public:
    StagedReducer(const DeviceDescriptor& device, Collectives& control) : m_device(device), m_control(control) {}

    void StartAllReduce(void* data, size_t count, DataType element, const Patience& /*patience*/) override
    {
        m_reductions.push_back({data, count, element});
    }

    void FinishAllReduces(const Patience& patience) override
    {
        for (const Reduction& sum : std::exchange(m_reductions, {}))
            OnHost(sum.data, sum.count * DataTypeSize(sum.element), [&](std::byte* copy) {
                m_control.StartAllReduce(copy, sum.count, sum.element, patience);
                m_control.FinishAllReduces(patience);
            });
    }

    void Broadcast(std::span<std::byte> data, size_t root, const Patience& patience) override
    {
        OnHost(data.data(), data.size(),
               [&](std::byte* copy) { m_control.Broadcast({copy, data.size()}, root, patience); });
    }

private:
    void OnHost(void* data, size_t bytes, const auto& exchange)
    {
        std::byte* copy = m_host.Reserve(bytes);
        CopyBytes({copy}, {data, m_device}, bytes);
        exchange(copy);
        CopyBytes({data, m_device}, {copy}, bytes);
    }

    DeviceDescriptor m_device;
    Collectives& m_control;
    std::vector<Reduction> m_reductions;
    Workspace m_host;
};

// By what NCCL goes by: the bus id, which the slices of a partitioned card share, and NCCL_HOSTID or the host name.
bool AnyGpuIsShared(Collectives& control, const DeviceDescriptor& device, const Patience& patience)
{
    struct Seat
    {
        std::array<char, 16> gpu;
        size_t host;

        auto operator<=>(const Seat&) const = default;
    };
    const size_t host = std::hash<std::string>()(TextSetting("NCCL_HOSTID", HostName()));
    std::vector<Seat> seats;
    control.AllGatherInto(seats, {RequireGpu(device.Id()).busId, host}, patience);
    return std::set(seats.begin(), seats.end()).size() != seats.size();
}

struct Closing
{
    const Collectives& control;
    pid_t process;
};

// Registered after the CUDA driver's exit handler, and so run before it.
void CloseAtExit(int status, void* argument)
{
    const std::unique_ptr<Closing> closing(static_cast<Closing*>(argument));
    if (getpid() == closing->process)
        CloseGpuReducers(status != 0 || closing->control.HasFailed());
}

std::unique_ptr<Reducer> NewReducer(Collectives& control, const DeviceDescriptor& device, const Patience& patience)
{
    if (AnyGpuIsShared(control, device, patience))
    {
        if (control.Rank() == 0)
            Log(CNTK::TraceLevel::Warning, "some ranks share a GPU, which NCCL refuses, so gradients go through host "
                                           "memory; one rank for each GPU is faster");
        return std::make_unique<StagedReducer>(device, control);
    }
    Gpu& gpu = Gpu::Of(device);
    auto reducer = std::make_unique<RingReducer>(gpu, gpu.Driver().NewRing(), control, patience);
    on_exit(CloseAtExit, new Closing{control, getpid()});
    return reducer;
}

// Like the GPUs, never destroyed.
std::map<unsigned, std::unique_ptr<Reducer>>& ReducersByGpu()
{
    static auto* const reducers = new std::map<unsigned, std::unique_ptr<Reducer>>;
    return *reducers;
}
} // namespace

Reducer& ReducerFor(Collectives& control, const DeviceDescriptor& device, const Patience& patience)
{
    if (!IsGpu(device))
        return control;
    std::unique_ptr<Reducer>& reducer = ReducersByGpu()[device.Id()];
    if (!reducer)
        reducer = NewReducer(control, device, patience);
    return *reducer;
}

void CloseGpuReducers(bool hasFailed)
{
    for (const auto& [id, reducer] : ReducersByGpu())
        if (auto* ring = dynamic_cast<RingReducer*>(reducer.get()))
            ring->Close(hasFailed);
}

bool HasGpuReducerFailed()
{
    return std::ranges::any_of(ReducersByGpu(),
                               [](const auto& entry) { return !entry.second || entry.second->HasFailed(); });
}
} // namespace lockstep
