// Reuses the memory of minibatches that the program has released.
#pragma once

#include "Tensor/Storage.h"

#include <mutex>
#include <vector>

namespace lockstep
{
class StoragePool
{
public:
    /// Returns storage of at least `bytes`, with arbitrary contents. The storage may outlive the pool.
    std::shared_ptr<Storage> Take(size_t bytes)
    {
        std::unique_ptr<Storage> storage;
        {
            const std::scoped_lock lock(m_freeList->mutex);
            if (!m_freeList->spare.empty())
            {
                storage = std::move(m_freeList->spare.back());
                m_freeList->spare.pop_back();
            }
        }
        if (!storage || storage->Bytes() < bytes)
            storage = std::make_unique<Storage>(bytes);
        return {storage.release(), [freeList = m_freeList](Storage* released) {
                    std::unique_ptr<Storage> owned(released);
                    const std::scoped_lock lock(freeList->mutex);
                    if (freeList->spare.size() < MostSpares)
                        freeList->spare.push_back(std::move(owned));
                }};
    }

private:
    static constexpr size_t MostSpares = 4;

    struct FreeList
    {
        std::mutex mutex;
        std::vector<std::unique_ptr<Storage>> spare;
    };

    std::shared_ptr<FreeList> m_freeList = std::make_shared<FreeList>();
};
} // namespace lockstep
