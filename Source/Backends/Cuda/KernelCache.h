// A cache of compiled kernels on disk. Several processes may share the folder, and deleting it only costs time.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace lockstep::cuda
{
/// Each file is named after the hash of its key. It holds the line "lockstep-kernel 1 HASH" and then the code, where
/// HASH is the hash of that code.
class KernelCache
{
public:
    /// Returns LOCKSTEP_KERNEL_CACHE if that is set, and otherwise lockstep/kernels in the user's cache folder. If
    /// there is no home folder either, the result is empty, which disables the cache.
    static std::filesystem::path DefaultFolder();

    explicit KernelCache(std::filesystem::path folder) : m_folder(std::move(folder)) {}

    /// Returns the cached code for `key`. If the file is missing or damaged, calls `compile` and tries to store the
    /// result.
    std::string Get(const std::string& key, const std::function<std::string()>& compile) const;

private:
    std::filesystem::path m_folder;
};
} // namespace lockstep::cuda
