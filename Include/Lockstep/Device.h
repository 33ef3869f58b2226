// Where tensors live and computations run.
#pragma once

#include "Lockstep/Common.h"

#include <vector>

namespace CNTK
{
enum class DeviceKind : unsigned int
{
    CPU,
    GPU,
};

inline const wchar_t* DeviceKindName(DeviceKind deviceKind)
{
    return deviceKind == DeviceKind::CPU ? L"CPU" : L"GPU";
}

struct GPUProperties final
{
    unsigned int deviceId;
    int versionMajor;
    int versionMinor;
    int cudaCores;
    std::string name;
    size_t totalMemory; ///< In MiB.
};

class CNTK_API DeviceDescriptor final
{
public:
    static DeviceDescriptor CPUDevice() { return {0, DeviceKind::CPU}; }

    /// Throws, with the cause, if there is no such GPU.
    static DeviceDescriptor GPUDevice(unsigned int deviceId);

    /// The GPUs that this process sees, and then the CPU.
    static const std::vector<DeviceDescriptor>& AllDevices();
    static const GPUProperties& GetGPUProperties(const DeviceDescriptor& device);

    /// Unless one has been set, the GPUs that are not excluded go round the ranks of a host. Without any, the CPU.
    static DeviceDescriptor UseDefaultDevice();

    /// False if the device is excluded, or if its lock is asked for and another process holds it. A lock lasts until
    /// the process ends. Throws once another device has been used as the default.
    static bool TrySetDefaultDevice(const DeviceDescriptor& newDefaultDevice, bool acquireDeviceLock = false);
    static void SetExcludedDevices(const std::vector<DeviceDescriptor>& excluded);

    unsigned int Id() const { return m_id; }
    DeviceKind Type() const { return m_kind; }
    std::wstring AsString() const;

    /// Whether a process, this one or another, holds the lock that TrySetDefaultDevice can take.
    bool IsLocked() const;

private:
    DeviceDescriptor(unsigned int id, DeviceKind kind) : m_id(id), m_kind(kind) {}

    unsigned int m_id;
    DeviceKind m_kind;
};

inline bool operator==(const DeviceDescriptor& left, const DeviceDescriptor& right)
{
    return left.Type() == right.Type() && left.Id() == right.Id();
}

inline bool operator!=(const DeviceDescriptor& left, const DeviceDescriptor& right)
{
    return !(left == right);
}
} // namespace CNTK
