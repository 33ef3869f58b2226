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
            const std::scoped_lock lock(m_shelf->mutex);
            if (!m_shelf->spare.empty())
            {
                storage = std::move(m_shelf->spare.back());
                m_shelf->spare.pop_back();
            }
        }
        if (!storage || storage->Bytes() < bytes)
            storage = std::make_unique<Storage>(bytes);
        return {storage.release(), [shelf = m_shelf](Storage* released) {
                    std::unique_ptr<Storage> owned(released);
                    const std::scoped_lock lock(shelf->mutex);
                    if (shelf->spare.size() < MostSpares)
                        shelf->spare.push_back(std::move(owned));
                }};
    }

private:
    static constexpr size_t MostSpares = 4;

    struct Shelf
    {
        std::mutex mutex;
        std::vector<std::unique_ptr<Storage>> spare;
    };

    std::shared_ptr<Shelf> m_shelf = std::make_shared<Shelf>();
};
} // namespace lockstep
