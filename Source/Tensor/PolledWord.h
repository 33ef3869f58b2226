// A number in a device's memory that the host can read without waiting for the device.
#pragma once

#include "Tensor/Storage.h"

#include <cstdint>

namespace lockstep
{
/// For a GPU, the host reads a copy in pinned memory, which lags behind. For the CPU, it reads the number itself.
class PolledWord
{
public:
    /// The number must be 0 at first, and must outlive this object.
    PolledWord(uint64_t* word, const DeviceDescriptor& device);

    /// Queues a copy of the number behind the device's other work.
    void Refresh();

    /// Returns the number as of the last Refresh that the device has carried out.
    uint64_t Poll() const { return *m_onHost; }

    /// Waits until the device has carried out every Refresh.
    void Wait() const;

private:
    uint64_t* m_word;
    DeviceDescriptor m_device;
    volatile uint64_t* m_onHost;
};
} // namespace lockstep
