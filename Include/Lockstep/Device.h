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

class CNTK_API DeviceDescriptor final
{
public:
    static DeviceDescriptor CPUDevice() { return {0, DeviceKind::CPU}; }

    /// Throws if there is no such GPU.
    static DeviceDescriptor GPUDevice(unsigned int deviceId);

    /// The device that this worker should use.
    static DeviceDescriptor UseDefaultDevice();
    static const std::vector<DeviceDescriptor>& AllDevices();

    unsigned int Id() const { return m_id; }
    DeviceKind Type() const { return m_kind; }
    std::wstring AsString() const;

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
