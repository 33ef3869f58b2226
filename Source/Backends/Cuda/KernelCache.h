// Compiled kernels on disk. Several processes may share the folder, and losing it only costs time.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace lockstep::cuda
{
/// A file is named by the hash of its key. It holds the line "lockstep-kernel 1 HASH", and then the code with that
/// hash.
class KernelCache
{
public:
    /// LOCKSTEP_KERNEL_CACHE, or lockstep/kernels in the user's cache folder. Empty, for no cache, without a home.
    static std::filesystem::path DefaultFolder();

    explicit KernelCache(std::filesystem::path folder) : m_folder(std::move(folder)) {}

    /// Compiles, and stores the result if it can, unless the file is there and whole.
    std::string Get(const std::string& key, const std::function<std::string()>& compile) const;

private:
    std::filesystem::path m_folder;
};
} // namespace lockstep::cuda
