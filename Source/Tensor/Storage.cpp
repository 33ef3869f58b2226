#include "Tensor/Storage.h"

#include "Base/Errors.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace lockstep
{
Storage::Storage(size_t bytes) : m_bytes(bytes), m_owned(true)
{
    // Products stride through large matrices, and miss the TLB far less on huge pages.
    constexpr size_t hugePage = size_t{2} << 20;
    const bool huge = bytes >= hugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? hugePage : Alignment, std::max<size_t>(bytes, 1)) != 0)
        ThrowRuntimeError("out of memory: cannot allocate {} bytes on the CPU", bytes);
    if (huge)
        madvise(memory, bytes, MADV_HUGEPAGE);
    m_data = static_cast<std::byte*>(memory);
}

Storage::~Storage()
{
    if (m_owned)
        std::free(m_data);
}

std::shared_ptr<Storage> Storage::Zeros(size_t bytes)
{
    auto storage = std::make_shared<Storage>(bytes);
    std::fill_n(storage->Data(), bytes, std::byte{0});
    return storage;
}

std::shared_ptr<Storage> Storage::CopyOf(const void* source, size_t bytes)
{
    auto storage = std::make_shared<Storage>(bytes);
    std::copy_n(static_cast<const std::byte*>(source), bytes, storage->Data());
    return storage;
}

std::byte* Workspace::Reserve(size_t bytes)
{
    if (!m_storage || m_storage->Bytes() < bytes)
    {
        m_storage.reset(); // First, so that the two blocks never coexist.
        m_storage = std::make_unique<Storage>(bytes);
    }
    return m_storage->Data();
}
} // namespace lockstep
