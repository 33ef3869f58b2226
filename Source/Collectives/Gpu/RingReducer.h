// Sums GPU memory in the communication stream, while the compute stream goes on.
#pragma once

#include "Collectives/Collectives.h"
#include "Collectives/Gpu/Alarm.h"
#include "Collectives/Gpu/GpuRing.h"
#include "Tensor/Gpu.h"

namespace lockstep
{
/// The host does not wait for a step's sums. It runs at most one step ahead of them, and whenever it waits for this GPU
/// it checks their deadline, and aborts the ring if that has passed. CUDA calls that load code or free memory can also
/// block behind a sum that waits for a peer, so an alarm covers the time from the first bucket to the last.
class RingReducer final : public DeviceCollectives
{
public:
    /// Connects the ring over `control`.
    RingReducer(Gpu& gpu, std::unique_ptr<GpuRing> ring, Collectives& control, const WaitContext& wait);

    void StartSum(const Reduction& reduction) override;
    void FinishSums(const WaitContext& wait) override;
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
    void Watch();
    void AbortFromAlarm(const WaitContext& wait);
    [[noreturn]] void Abandon(const std::string& message);

    Gpu& m_gpu;
    Collectives& m_control;
    std::unique_ptr<GpuRing> m_ring;
    std::recursive_mutex m_ringMutex; // Not the GPU's lock, which a stuck thread holds.
    std::string m_alarmMessage;
    std::array<Outstanding, 2> m_outstanding; // The older first.
    bool m_isClosed = false;
    Alarm m_alarm;
};
} // namespace lockstep
