// A disposable copy of the current folder, in which `lockstep check` runs a program.
#pragma once

#include <deque>
#include <filesystem>
#include <set>

namespace lockstep::tools
{
/// The folder /a/b is mirrored at root/a/b. Small files are copied, nearest first and up to a total size. Everything
/// else is a symbolic link to the original, and so are the other entries of the folders above. Every relative path
/// therefore leads to the same contents as before.
class Mirror
{
public:
    /// `folder` and `excluded` must be canonical. `excluded` holds `root`, and is left out of the mirror. With
    /// `hidesCheckpoints`, so are the checkpoints.
    Mirror(const std::filesystem::path& folder, std::filesystem::path root, std::filesystem::path excluded,
           bool hidesCheckpoints);

    /// Returns the place in the mirror of a canonical path.
    std::filesystem::path PlaceOf(const std::filesystem::path& original) const;

    /// Returns whether any of the mirrored folders has a checkpoint.
    bool HasFoundCheckpoints() const { return m_hasFoundCheckpoints; }

private:
    /// Makes the folder and those above it real folders in the mirror, with a link for each entry.
    void Expand(const std::filesystem::path& folder);

    /// Replaces the links to the folder's small files with copies, and queues its subfolders.
    void CopyEntries(const std::filesystem::path& folder);

    std::filesystem::path m_root;
    std::filesystem::path m_excluded;
    bool m_hidesCheckpoints;
    bool m_hasFoundCheckpoints = false;
    std::set<std::filesystem::path> m_expanded;
    std::set<std::filesystem::path> m_queued;
    std::deque<std::filesystem::path> m_queue;
    size_t m_entriesLeft = 20000;
    uintmax_t m_bytesLeft = uintmax_t{512} << 20;
};
} // namespace lockstep::tools
