// Simulated device memory. The host crashes if it touches a device address, and the device refuses a host address.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <vector>

namespace simulated
{
class Memory
{
public:
    static constexpr size_t Capacity = size_t{32} << 30;

    /// Freed memory is not reused.
    void* Allocate(size_t bytes)
    {
        if (bytes > FreeBytes())
            return nullptr;
        // New memory is filled with NaNs, so that a read before the first write shows. Huge blocks are left untouched,
        // so that they take no real memory.
        if (bytes < (size_t{1} << 28))
            std::fill_n(m_real + m_used, bytes, std::byte{0xFF});
        m_used += bytes;
        return m_addresses + m_used - bytes;
    }

    size_t FreeBytes() const { return Capacity - m_used; }

    std::byte* AllocatePinned(size_t bytes) { return m_pinned.emplace_back(bytes).data(); }

    /// Returns the host address that stands behind a device address.
    void* Resolve(const void* address) const
    {
        if (address && !IsWithin(address, m_addresses, Capacity))
            throw std::logic_error("the simulated GPU was given an address that is not its own");
        return address ? m_real + (static_cast<const std::byte*>(address) - m_addresses) : nullptr;
    }

    void* ResolveDeviceOrPinned(const void* address) const
    {
        const bool isPinned = std::ranges::any_of(
            m_pinned, [&](const auto& block) { return IsWithin(address, block.data(), block.size()); });
        return isPinned ? const_cast<void*>(address) : Resolve(address);
    }

private:
    static bool IsWithin(const void* address, const std::byte* start, size_t bytes)
    {
        return address >= start && address < start + bytes;
    }

    static std::byte* Map(int protection)
    {
        void* memory = mmap(nullptr, Capacity, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED)
            throw std::runtime_error("the simulated GPU cannot reserve its addresses");
        return static_cast<std::byte*>(memory);
    }

    std::byte* m_addresses = Map(PROT_NONE);
    std::byte* m_real = Map(PROT_READ | PROT_WRITE);
    size_t m_used = 0;
    std::vector<std::vector<std::byte>> m_pinned;
};
} // namespace simulated
