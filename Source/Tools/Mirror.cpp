#include "Tools/Mirror.h"

#include <vector>

namespace lockstep::tools
{
namespace
{
namespace fs = std::filesystem;

constexpr uintmax_t LargestCopy = uintmax_t{64} << 20;

// Lists up to `most` entries. A folder that cannot be read has none.
std::vector<fs::path> EntriesOf(const fs::path& folder, size_t most = SIZE_MAX)
{
    std::vector<fs::path> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error);
         !error && entry != fs::directory_iterator() && entries.size() < most; entry.increment(error))
        entries.push_back(entry->path());
    return entries;
}

// Reading a file of the kernel may block, and a repository's history would use up the allowance.
bool IsWorthCopying(const fs::path& path)
{
    const fs::path top = path.has_relative_path() ? *std::next(path.begin()) : "";
    return top != "proc" && top != "sys" && path != "/dev" && path.filename() != ".git";
}

bool IsCheckpointFile(const fs::path& path)
{
    std::error_code ignored;
    return path.extension() == ".ckp" || exists(fs::path(path) += ".ckp", ignored);
}
} // namespace

Mirror::Mirror(const fs::path& folder, fs::path root, fs::path excluded, bool hidesCheckpoints)
    : m_root(std::move(root)), m_excluded(std::move(excluded)), m_hidesCheckpoints(hidesCheckpoints), m_queued{folder}
{
    for (CopyEntries(folder); !m_queue.empty(); m_queue.pop_front())
    {
        const size_t most = m_entriesLeft / 2; // One folder of many images must not use up the whole allowance.
        if (const size_t entries = EntriesOf(m_queue.front(), most + 1).size(); entries <= most)
        {
            m_entriesLeft -= entries;
            CopyEntries(m_queue.front());
        }
    }
}

fs::path Mirror::PlaceOf(const fs::path& original) const
{
    return original.has_relative_path() ? m_root / original.relative_path() : m_root;
}

void Mirror::Expand(const fs::path& folder)
{
    if (!m_expanded.insert(folder).second)
        return;
    if (folder.has_relative_path())
        Expand(folder.parent_path());
    remove(PlaceOf(folder));
    create_directories(PlaceOf(folder));
    for (const fs::path& entry : EntriesOf(folder))
        if (entry != m_excluded)
            create_symlink(entry, PlaceOf(entry));
}

void Mirror::CopyEntries(const fs::path& folder)
{
    Expand(folder);
    for (const fs::path& entry : EntriesOf(folder))
    {
        std::error_code error;
        const fs::path place = PlaceOf(entry);
        const fs::path target = canonical(entry, error);
        if (error || entry == m_excluded || !IsWorthCopying(target))
            continue;
        if (is_directory(target, error))
        {
            if (target != entry) // A link to a folder leads to that folder's mirror.
            {
                Expand(target.parent_path());
                remove(place);
                create_symlink(PlaceOf(target), place);
            }
            if (m_queued.insert(target).second)
                m_queue.push_back(target);
            continue;
        }

        const bool isCheckpoint = IsCheckpointFile(entry);
        m_hasFoundCheckpoints = m_hasFoundCheckpoints || isCheckpoint;
        if (isCheckpoint && m_hidesCheckpoints)
        {
            remove(place);
            continue;
        }
        const uintmax_t bytes = file_size(target, error);
        if (error || bytes > std::min(LargestCopy, m_bytesLeft))
            continue;
        remove(place);
        if (copy_file(target, place, error))
        {
            m_bytesLeft -= bytes;
            last_write_time(place, last_write_time(target, error), error);
        }
        else if (error == std::errc::permission_denied || error == std::errc::no_such_file_or_directory)
            create_symlink(entry, place);
        else
            throw fs::filesystem_error("cannot copy a file to the scratch folder; set TMPDIR to another place", entry,
                                       place, error);
    }
}
} // namespace lockstep::tools
