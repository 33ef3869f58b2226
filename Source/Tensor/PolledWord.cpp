#include "Tensor/PolledWord.h"

#include "Tensor/Gpu.h"

namespace lockstep
{
PolledWord::PolledWord(uint64_t* word, const DeviceDescriptor& device) : m_word(word), m_device(device), m_onHost(word)
{
    if (!IsGpu(device))
        return;
    Gpu& gpu = Gpu::Of(device);
    const auto lock = gpu.Lock();
    m_onHost = reinterpret_cast<uint64_t*>(gpu.Driver().AllocatePinned(sizeof(uint64_t)));
    *m_onHost = 0;
}

void PolledWord::Refresh()
{
    if (!IsGpu(m_device))
        return;
    Gpu& gpu = Gpu::Of(m_device);
    const auto lock = gpu.Lock();
    gpu.Driver().Copy(Stream::Compute, const_cast<uint64_t*>(m_onHost), m_word, sizeof(uint64_t));
}

void PolledWord::Wait() const
{
    uint64_t word = 0;
    CopyBytes({&word}, {m_word, m_device}, sizeof word);
}
} // namespace lockstep
