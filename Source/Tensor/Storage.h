// A block of memory on a device, which never moves.
#pragma once

#include "Lockstep/Device.h"

#include <cstddef>
#include <memory>

namespace lockstep
{
using CNTK::DeviceDescriptor;

inline bool IsGpu(const DeviceDescriptor& device)
{
    return device.Type() == CNTK::DeviceKind::GPU;
}

/// An address, and whose it is.
struct Place
{
    const void* memory;
    DeviceDescriptor device = DeviceDescriptor::CPUDevice();
};

/// These are ordered with a GPU's computations. Only a copy from a GPU to somewhere else waits for them.
void CopyBytes(const Place& to, const Place& from, size_t bytes);
void ZeroBytes(const Place& place, size_t bytes);

class Storage
{
public:
    static constexpr size_t Alignment = 64;

    /// New memory with a copy of `source` or, without one, arbitrary contents.
    explicit Storage(size_t bytes, const DeviceDescriptor& device = DeviceDescriptor::CPUDevice(),
                     const Place& source = {nullptr});

    /// The caller's memory.
    Storage(const Place& borrowed, size_t bytes);

    static std::shared_ptr<Storage> Zeros(size_t bytes, const DeviceDescriptor& device = DeviceDescriptor::CPUDevice());

    /// A copy that is never written to. On a GPU it keeps another on the host, which can be read without a wait.
    static std::shared_ptr<Storage> Mirrored(size_t bytes, const DeviceDescriptor& device, const void* source);
    const std::byte* OnHost() const { return m_mirror ? m_mirror->Data() : Data(); }

    std::byte* Data() const { return m_memory.get(); }
    size_t Bytes() const { return m_bytes; }
    const DeviceDescriptor& Device() const { return m_device; }
    Place Start() const { return {Data(), m_device}; }
    void Clear() { ZeroBytes(Start(), m_bytes); }

private:
    std::shared_ptr<std::byte> m_memory;
    std::shared_ptr<const Storage> m_mirror;
    size_t m_bytes;
    DeviceDescriptor m_device;
};

/// Memory that is reused, and grows when a use needs more. Growing loses the contents.
class Workspace
{
public:
    explicit Workspace(const DeviceDescriptor& device = DeviceDescriptor::CPUDevice()) : m_device(device) {}

    std::byte* Reserve(size_t bytes);

    template <typename T>
    T* Reserve(size_t count)
    {
        return reinterpret_cast<T*>(Reserve(count * sizeof(T)));
    }

    /// Null before the first Reserve.
    std::byte* Data() const { return m_storage ? m_storage->Data() : nullptr; }
    const DeviceDescriptor& Device() const { return m_device; }

private:
    DeviceDescriptor m_device;
    std::unique_ptr<Storage> m_storage;
};
} // namespace lockstep
