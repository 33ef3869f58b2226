// Exchanges GPU memory through copies on the host, where NCCL is not wanted or cannot be used.
#pragma once

#include "Base/Profile/Span.h"
#include "Collectives/Collectives.h"
#include "Tensor/Storage.h"

#include <utility>

namespace lockstep
{
class StagedReducer final : public Reducer
{
public:
    StagedReducer(const DeviceDescriptor& device, Collectives& control) : m_device(device), m_control(control) {}

    void StartSum(const Reduction& reduction) override { m_reductions.push_back(reduction); }

    void FinishSums(const Patience& patience) override
    {
        for (Reduction sum : std::exchange(m_reductions, {}))
        {
            const std::span data(sum.data, sum.bytes);
            OnHost(data, data, [&](std::span<std::byte> copy) {
                sum.data = copy.data();
                m_control.StartSum(sum);
                m_control.FinishSums(patience);
                return copy;
            });
        }
    }

    void Broadcast(std::span<std::byte> data, size_t root, const Patience& patience) override
    {
        FinishSums(patience);
        OnHost(data, data, [&](std::span<std::byte> copy) {
            m_control.Broadcast(copy, root, patience);
            return copy;
        });
    }

    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const Patience& patience) override
    {
        Receive(own, all, patience, [&](auto sent, auto received) { m_control.AllGather(sent, received, patience); });
    }

    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const Patience& patience) override
    {
        Receive(outgoing, incoming, patience,
                [&](auto sent, auto received) { m_control.AllToAll(sent, received, patience); });
    }

private:
    // `exchange` gets a copy of `from`, and returns what goes to `to`.
    void OnHost(std::span<const std::byte> from, std::span<std::byte> to, const auto& exchange)
    {
        const Span span(Activity::Communication, "staging through the host");
        const std::span copy(m_sent.Reserve(from.size()), from.size());
        CopyBytes({copy.data()}, {from.data(), m_device}, from.size());
        CopyBytes({to.data(), m_device}, {exchange(copy).data()}, to.size());
    }

    void Receive(std::span<const std::byte> from, std::span<std::byte> to, const Patience& patience, const auto& call)
    {
        FinishSums(patience);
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
