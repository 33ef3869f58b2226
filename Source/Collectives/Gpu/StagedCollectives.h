// Collectives on GPU memory that copy the data to the host and back. They are used when NCCL is not wanted or not
// available.
#pragma once

#include "Base/Profile/Span.h"
#include "Collectives/Collectives.h"
#include "Tensor/Storage.h"

#include <utility>

namespace lockstep
{
class StagedCollectives final : public DeviceCollectives
{
public:
    StagedCollectives(const DeviceDescriptor& device, Collectives& control) : m_device(device), m_control(control) {}

    void StartReduction(const Reduction& reduction) override { m_reductions.push_back(reduction); }

    void FinishReductions(const WaitContext& wait) override
    {
        for (Reduction sum : std::exchange(m_reductions, {}))
        {
            const std::span data(sum.data, sum.bytes);
            OnHost(data, data, [&](std::span<std::byte> copy) {
                sum.data = copy.data();
                m_control.StartReduction(sum);
                m_control.FinishReductions(wait);
                return copy;
            });
        }
    }

    void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait) override
    {
        FinishReductions(wait);
        OnHost(data, data, [&](std::span<std::byte> copy) {
            m_control.Broadcast(copy, root, wait);
            return copy;
        });
    }

    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& wait) override
    {
        Receive(own, all, wait, [&](auto sent, auto received) { m_control.AllGather(sent, received, wait); });
    }

    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait) override
    {
        Receive(outgoing, incoming, wait, [&](auto sent, auto received) { m_control.AllToAll(sent, received, wait); });
    }

private:
    // Copies `from` to the host and passes the copy to `exchange`. The host memory that `exchange` returns is then
    // copied to `to`.
    void OnHost(std::span<const std::byte> from, std::span<std::byte> to, const auto& exchange)
    {
        const Span span(Activity::Communication, "staging through the host");
        const std::span copy(m_sent.Reserve(from.size()), from.size());
        CopyBytes({copy.data()}, {from.data(), m_device}, from.size());
        CopyBytes({to.data(), m_device}, {exchange(copy).data()}, to.size());
    }

    void Receive(std::span<const std::byte> from, std::span<std::byte> to, const WaitContext& wait, const auto& call)
    {
        FinishReductions(wait);
        OnHost(from, to, [&](std::span<std::byte> copy) {
            const std::span received(m_received.Reserve(to.size()), to.size());
            call(copy, received);
            return received;
        });
    }

    DeviceDescriptor m_device;
    Collectives& m_control;
    std::vector<Reduction> m_reductions;
    Workspace m_sent;
    Workspace m_received;
};
} // namespace lockstep
