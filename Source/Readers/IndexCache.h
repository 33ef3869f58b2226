// Caches the index of a large data file in a file beside it, so that later runs need not scan the data again.
#pragma once

#include "Readers/InputFile.h"

#include <chrono>
#include <functional>
#include <vector>

namespace lockstep
{
/// The result of scanning a data file. Each format decides what its numbers mean.
struct StoredIndex
{
    std::vector<uint64_t> numbers;
    std::vector<std::string> warnings;

    bool operator==(const StoredIndex&) const = default;
};

/// Removes the first of the numbers, or throws if there is none.
uint64_t TakeNumber(std::span<const uint64_t>& numbers);

/// Returns the index of the file at `path` and logs its warnings. The index comes from the cache if that is undamaged
/// and has the same settings and fingerprint; otherwise `build` makes it. `settings` must name the format, its version
/// and everything else that the index depends on. Nothing is cached if the fingerprint is empty or the folder cannot be
/// written.
StoredIndex CachedIndex(const std::string& path, const std::string& settings, const std::string& fingerprint,
                        const std::function<StoredIndex()>& build);

/// Returns the file's fingerprint, or an empty one for a pipe or for a file too small to be worth a cache.
std::string FingerprintForCache(const InputFile& file);

/// Reports the progress of a slow scan on standard error. Only rank 0 prints.
class IndexProgress
{
public:
    IndexProgress(std::string path, uint64_t total, bool isShown);

    /// Records that `done` of the total is finished. It is cheap enough to call for each MiB or each image.
    void Reach(uint64_t done);

private:
    std::string m_path;
    uint64_t m_total;
    bool m_isShown;
    bool m_hasPrinted = false;
    std::chrono::steady_clock::time_point m_next;
};
} // namespace lockstep
