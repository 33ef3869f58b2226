// Replays repeated work as a CUDA graph, which saves the cost of launching each kernel.
#pragma once

#include "Backends/Gpu/GpuBackend.h"
#include "Base/Worker.h"

namespace lockstep::gpu
{
class Replayer
{
public:
    using Key = std::vector<uintptr_t>;

    explicit Replayer(const GpuBackend& backend) : m_backend(backend) {}

    /// Runs the work that `enqueue` queues. `key` must contain everything that the work depends on. The first call with
    /// a key runs the work directly, so that it can allocate memory and load kernels. The second call captures a graph,
    /// and from then on the graph is launched.
    void Run(const Key& key, const std::function<void()>& enqueue)
    {
        const auto lock = m_backend.GetGpu().Lock();
        if (m_hasGivenUp)
            return enqueue();
        const auto known = m_graphs.find(key);
        if (known == m_graphs.end())
        {
            enqueue();
            if (m_graphs.size() == MostKeys)
                m_graphs.clear();
            m_graphs.emplace(key, nullptr);
            return;
        }
        try
        {
            if (!known->second)
                known->second = m_backend.Compute().Capture(enqueue);
        }
        catch (const std::runtime_error& error)
        {
            // A capture fails if, for example, another thread uses the default stream. None of the work has run yet.
            Log(CNTK::TraceLevel::Warning,
                std::string("going on without CUDA graphs, which is slower: ") + error.what());
            m_hasGivenUp = true;
            return enqueue();
        }
        known->second->Launch();
    }

private:
    static constexpr size_t MostKeys = 256;

    const GpuBackend& m_backend;
    std::map<Key, std::unique_ptr<GpuGraph>> m_graphs;
    bool m_hasGivenUp = false;
};
} // namespace lockstep::gpu
