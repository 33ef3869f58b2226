#include "Backends/Cuda/KernelCache.h"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

namespace lockstep::cuda
{
namespace
{
std::string Hash(const std::string& bytes)
{
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string HeaderFor(const std::string& code)
{
    return "lockstep-kernel 1 " + Hash(code);
}
} // namespace

std::filesystem::path KernelCache::DefaultFolder()
{
    for (const auto& [variable, below] :
         {std::pair("LOCKSTEP_KERNEL_CACHE", ""), std::pair("XDG_CACHE_HOME", "lockstep/kernels"),
          std::pair("HOME", ".cache/lockstep/kernels")})
        if (const char* folder = std::getenv(variable); folder && *folder != '\0')
            return std::filesystem::path(folder) / below;
    return {};
}

std::string KernelCache::Get(const std::string& key, const std::function<std::string()>& compile) const
{
    if (m_folder.empty())
        return compile();
    const std::filesystem::path path = m_folder / Hash(key);
    std::ifstream stored(path, std::ios::binary);
    std::string header;
    std::ostringstream rest;
    if (std::getline(stored, header) && rest << stored.rdbuf() && header == HeaderFor(rest.str()))
        return rest.str();

    std::string code = compile();
    std::error_code ignored;
    std::filesystem::create_directories(m_folder, ignored);
    const std::filesystem::path partial = fmt::format("{}.{:x}", path.string(), std::random_device()());
    if ((std::ofstream(partial, std::ios::binary) << HeaderFor(code) << '\n' << code).flush())
        std::filesystem::rename(partial, path, ignored);
    std::filesystem::remove(partial, ignored);
    return code;
}
} // namespace lockstep::cuda
