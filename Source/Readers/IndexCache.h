// What a pass over a large file has found, kept beside it.
#pragma once

#include "Readers/InputFile.h"

#include <chrono>
#include <functional>
#include <vector>

namespace lockstep
{
struct StoredIndex
{
    std::vector<uint64_t> numbers;
    std::vector<std::string> warnings;

    bool operator==(const StoredIndex&) const = default;
};

/// Removes the first of the numbers, or throws if there is none.
uint64_t TakeNumber(std::span<const uint64_t>& numbers);

/// Returns what `build` does, from the cache if that is whole and has the same settings and fingerprint, and logs the
/// warnings. `settings` names the format, its version, and all else that the result depends on. Nothing is cached
/// with an empty fingerprint, or in a folder that cannot be written.
StoredIndex CachedIndex(const std::string& path, const std::string& settings, const std::string& fingerprint,
                        const std::function<StoredIndex()>& build);

/// The file's fingerprint, or none if the file is so small that a cache would only be litter.
std::string FingerprintForCache(const InputFile& file);

/// Says on standard error how far a long pass has got.
class IndexProgress
{
public:
    IndexProgress(std::string path, uint64_t total, bool isShown);

    /// Cheap enough to call for each MiB or image.
    void Reach(uint64_t done);

private:
    std::string m_path;
    uint64_t m_total;
    bool m_isShown;
    bool m_hasSpoken = false;
    std::chrono::steady_clock::time_point m_next;
};
} // namespace lockstep
