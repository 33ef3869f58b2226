#include "Lockstep/Device.h"

#include "Base/Errors.h"

namespace CNTK
{
DeviceDescriptor DeviceDescriptor::GPUDevice(unsigned int deviceId)
{
    lockstep::ThrowInvalidArgument("there is no GPU {}: computing on GPUs is not supported yet", deviceId);
}

DeviceDescriptor DeviceDescriptor::UseDefaultDevice()
{
    return CPUDevice();
}

const std::vector<DeviceDescriptor>& DeviceDescriptor::AllDevices()
{
    static const std::vector<DeviceDescriptor> devices{CPUDevice()};
    return devices;
}

std::wstring DeviceDescriptor::AsString() const
{
    return m_kind == DeviceKind::CPU ? L"CPU" : L"GPU[" + std::to_wstring(m_id) + L"]";
}
} // namespace CNTK
