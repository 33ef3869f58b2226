// The bytes of the image files that a map file names. Errors give only the cause.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

struct zip;

namespace lockstep
{
/// Enough of each end of an image file to tell its format, and whether it has been written to the end.
constexpr size_t ImageEndBytes = 12;

struct ImageEnds
{
    std::string head;
    std::string tail; ///< Empty if it could be reached only by inflating all that comes before.
};

/// Several threads may use it at once.
class ImageStore
{
public:
    explicit ImageStore(const std::string& mapPath);

    /// `name` is as the map file has it.
    std::string Read(std::string_view name) const;
    ImageEnds ReadEnds(std::string_view name) const;

private:
    /// Calls `use` with the open file or entry of an archive.
    auto With(std::string_view name, const auto& use) const;
    zip* Archive(const std::string& path) const;

    std::filesystem::path m_workingFolder;
    std::filesystem::path m_mapFolder;

    // An open archive holds its whole directory, so the threads share one.
    mutable std::mutex m_mutex;
    mutable std::map<std::string, std::shared_ptr<zip>> m_archives;
};
} // namespace lockstep
