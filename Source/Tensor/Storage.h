// A block of memory that never moves.
#pragma once

#include <cstddef>
#include <memory>

namespace lockstep
{
class Storage
{
public:
    static constexpr size_t Alignment = 64;

    /// New memory with arbitrary contents.
    explicit Storage(size_t bytes);

    /// The caller's memory.
    Storage(void* borrowed, size_t bytes) : m_data(static_cast<std::byte*>(borrowed)), m_bytes(bytes) {}

    Storage(const Storage&) = delete;
    Storage& operator=(const Storage&) = delete;
    ~Storage();

    static std::shared_ptr<Storage> Zeros(size_t bytes);
    static std::shared_ptr<Storage> CopyOf(const void* source, size_t bytes);

    std::byte* Data() const { return m_data; }
    size_t Bytes() const { return m_bytes; }

private:
    std::byte* m_data = nullptr;
    size_t m_bytes;
    bool m_owned = false;
};

/// Memory that is reused, and grows when a use needs more. Growing loses the contents.
class Workspace
{
public:
    std::byte* Reserve(size_t bytes);

    template <typename T>
    T* Reserve(size_t count)
    {
        return reinterpret_cast<T*>(Reserve(count * sizeof(T)));
    }

private:
    std::unique_ptr<Storage> m_storage;
};
} // namespace lockstep
