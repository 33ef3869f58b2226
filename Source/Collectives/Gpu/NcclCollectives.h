// Sums GPU memory in the communication stream, while the compute stream goes on.
#pragma once

#include "Collectives/Collectives.h"
#include "Collectives/Gpu/GpuCommunicator.h"
#include "Collectives/Gpu/Watchdog.h"
#include "Tensor/Gpu.h"

namespace lockstep
{
/// The host does not wait for a step's sums. It runs at most one step ahead of them, and whenever it waits for this GPU
/// it checks their deadline, and aborts the ring if that has passed. CUDA calls that load code or free memory can also
/// block behind a sum that waits for a peer, so an alarm covers the time from the first bucket to the last.
class NcclCollectives final : public DeviceCollectives
{
public:
    /// Connects the ring over `control`.
    NcclCollectives(Gpu& gpu, std::unique_ptr<GpuCommunicator> nccl, Collectives& control, const WaitContext& wait);

    void StartReduction(const Reduction& reduction) override;
    void FinishReductions(const WaitContext& wait) override;
    void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait) override;
    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& wait) override;
    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait) override;

    /// Before the process ends: peers need its last sums to complete, unless the job has failed.
    void Close(bool hasFailed) noexcept;

private:
    struct Outstanding
    {
        GpuEvent done = nullptr;
        std::chrono::steady_clock::time_point since;
        WaitContext wait{};
    };

    void Issue(const WaitContext& wait, const std::function<void()>& call);
    void StartAfterCompute(const WaitContext& wait, const std::function<void()>& call);
    void Exchange(size_t bytesSent, const WaitContext& wait, const std::function<void()>& call);
    void CheckTimeouts();
    void AbortFromWatchdog(const WaitContext& wait);
    [[noreturn]] void AbortAndFail(const std::string& message);

    Gpu& m_gpu;
    Collectives& m_control;
    std::unique_ptr<GpuCommunicator> m_nccl;
    std::recursive_mutex m_ncclMutex; // Not the GPU's lock, which a stuck thread holds.
    std::string m_watchdogError;
    std::array<Outstanding, 2> m_outstanding; // The older first.
    bool m_isClosed = false;
    Watchdog m_watchdog;
};
} // namespace lockstep
