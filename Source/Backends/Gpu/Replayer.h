// Replays repeated work as a graph, which saves launching each kernel.
#pragma once

#include "Backends/Gpu/GpuBackend.h"

namespace lockstep::gpu
{
class Replayer
{
public:
    using Key = std::vector<uintptr_t>;

    explicit Replayer(const GpuBackend& backend) : m_backend(backend) {}

    /// `key` holds all that the work depends on. The first time, the work just runs, so that whatever it allocates or
    /// loads is there before the second time captures it.
    void Run(const Key& key, const std::function<void()>& enqueue)
    {
        const auto lock = m_backend.GetGpu().Lock();
        const auto known = m_graphs.find(key);
        if (known == m_graphs.end())
        {
            enqueue();
            if (m_graphs.size() == MostKeys)
                m_graphs.clear();
            m_graphs.emplace(key, nullptr);
            return;
        }
        if (!known->second)
            known->second = m_backend.Compute().Capture(enqueue);
        known->second->Launch();
    }

private:
    static constexpr size_t MostKeys = 256;

    const GpuBackend& m_backend;
    std::map<Key, std::unique_ptr<GpuGraph>> m_graphs;
};
} // namespace lockstep::gpu
