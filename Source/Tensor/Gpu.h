// One GPU's memory, and the copies to and from it.
#pragma once

#include "Tensor/GpuDriver.h"

#include <deque>
#include <functional>
#include <map>
#include <mutex>

namespace lockstep
{
/// All memory belongs to the compute stream: another stream waits for it before a use, and is waited for afterwards.
/// So a block can be reused as soon as it is released, and the host never has to wait for that.
class Gpu
{
public:
    struct Block
    {
        std::byte* memory = nullptr;
        size_t bytes = 0;
        GpuEvent released = nullptr;
    };

    /// Opens it on first use. It is never closed.
    static Gpu& Of(const CNTK::DeviceDescriptor& device);

    Gpu(unsigned id, std::unique_ptr<GpuDriver> driver);

    /// Held around every use of the driver. The methods of this class take it themselves.
    [[nodiscard]] std::unique_lock<std::recursive_mutex> Lock() { return std::unique_lock(m_mutex); }
    GpuDriver& Driver() { return *m_driver; }

    Block Allocate(size_t bytes);
    void Release(const Block& block) noexcept;

    /// A new block with a copy of host memory, which may change once this returns. It travels in the input stream.
    Block Upload(const void* from, size_t bytes);

    /// Waits for the compute stream.
    void Download(void* to, const void* from, size_t bytes);

    void Copy(void* to, const void* from, size_t bytes);
    void Zero(void* memory, size_t bytes);

    /// Later work in `later` waits for all work that is in `earlier` now.
    void Order(Stream earlier, Stream later);

    void WaitFor(GpuEvent event);

    /// Waits for the compute stream. The caller holds the lock.
    void Synchronize();

    /// Called during every wait of the host. It throws if the work that is queued can never be right.
    void SetWaitHook(std::function<void()> hook) { m_waitHook = std::move(hook); }

private:
    struct PinnedBuffer
    {
        std::byte* memory = nullptr;
        size_t used = 0;
        GpuEvent lastCopy = nullptr;
    };

    Block Take(size_t bytes, size_t mustStayCached);
    void FreeCachedBlocks();

    unsigned m_id;
    std::unique_ptr<GpuDriver> m_driver;
    std::recursive_mutex m_mutex;
    std::function<void()> m_waitHook;
    GpuEvent m_scratchEvent;
    std::map<size_t, std::deque<Block>> m_cached; // By size, oldest first.
    std::vector<GpuEvent> m_spareEvents;
    std::array<PinnedBuffer, 2> m_uploads; // The host fills the first while the GPU drains the other.
    std::byte* m_downloads;
};
} // namespace lockstep
