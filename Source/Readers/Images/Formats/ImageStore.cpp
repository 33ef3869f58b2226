#include "Readers/Images/ImageStore.h"

#include "Base/Errors.h"
#include "Readers/Images/Decoding.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cstring>

namespace lockstep
{
namespace
{
// An image that is a file of its own, rather than an entry of an archive.
class LooseImage
{
public:
    LooseImage(const std::filesystem::path& path, std::string_view hint)
        : m_file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) // Opening a named pipe must not block.
    {
        if (m_file < 0)
            ThrowRuntimeError("{}{}", std::strerror(errno), errno == ENOENT ? hint : "");
    }

    LooseImage(const LooseImage&) = delete;
    LooseImage& operator=(const LooseImage&) = delete;
    ~LooseImage() { close(m_file); }

    static bool CanSeek() { return true; }

    size_t Size() const
    {
        struct stat status = {};
        if (fstat(m_file, &status) != 0 || !S_ISREG(status.st_mode))
            ThrowRuntimeError("it is not a regular file");
        return static_cast<size_t>(status.st_size);
    }

    std::string Read(size_t offset, size_t count) const
    {
        std::string bytes(count, '\0');
        const ssize_t got = pread(m_file, bytes.data(), count, static_cast<off_t>(offset));
        if (got < 0)
            ThrowRuntimeError("{}", std::strerror(errno));
        bytes.resize(static_cast<size_t>(got));
        return bytes;
    }

private:
    int m_file;
};

class ZippedImage
{
public:
    ZippedImage(zip_t* archive, const std::string& name) : m_entry(nullptr, zip_fclose)
    {
        std::string onWindows = name; // PowerShell's Compress-Archive stores backslashes.
        std::ranges::replace(onWindows, '/', '\\');
        if (zip_stat(archive, name.c_str(), 0, &m_status) != 0 &&
            zip_stat(archive, onWindows.c_str(), 0, &m_status) != 0)
            ThrowRuntimeError("the archive has no such entry");
        m_entry.reset(zip_fopen_index(archive, m_status.index, 0));
        if (!m_entry)
            ThrowRuntimeError("the archive's entry cannot be opened: {}", zip_strerror(archive));
    }

    bool CanSeek() const { return m_status.comp_method == ZIP_CM_STORE; }
    size_t Size() const { return m_status.size; }

    std::string Read(size_t offset, size_t count) const
    {
        // libzip verifies the checksum only on a read past the end of the entry, so a whole entry is read one byte
        // further.
        const bool isWhole = count == Size();
        std::string bytes(count + 1, '\0');
        const bool isThere = offset == 0 || zip_fseek(m_entry.get(), static_cast<zip_int64_t>(offset), SEEK_SET) == 0;
        if (!isThere || zip_fread(m_entry.get(), bytes.data(), count) != static_cast<zip_int64_t>(count) ||
            (isWhole && zip_fread(m_entry.get(), &bytes[count], 1) != 0))
            ThrowRuntimeError("the archive's entry is damaged: {}", zip_file_strerror(m_entry.get()));
        bytes.pop_back();
        return bytes;
    }

private:
    zip_stat_t m_status{};
    std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> m_entry;
};

size_t SizeWithinLimit(const auto& image)
{
    const size_t size = image.Size();
    if (size > MostImageBytes)
        ThrowRuntimeError("it is larger than the limit of {} MiB", MostImageBytes >> 20);
    return size;
}
} // namespace

ImageStore::ImageStore(const std::string& mapPath, std::shared_ptr<OpenArchives> archives)
    : m_workingFolder(std::filesystem::current_path()), m_mapFolder((m_workingFolder / mapPath).parent_path()),
      m_archives(std::move(archives))
{
}

zip* ImageStore::Archive(const std::string& path) const
{
    auto& archives = m_archives->byPath;
    if (const auto open = archives.find(path); open != archives.end())
        return open->second.get();
    constexpr size_t mostOpen = 256; // Each holds a file descriptor, of which a process often has only 1024.
    if (archives.size() == mostOpen)
        archives.erase(archives.begin());
    int code = 0;
    zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, &code);
    if (!archive)
    {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        const std::string cause = zip_error_strerror(&error);
        zip_error_fini(&error);
        ThrowRuntimeError("the archive cannot be opened: {}{}", cause,
                          code == ZIP_ER_NOZIP ? "; it lacks the directory at its end, so it may be cut short" : "");
    }
    archives[path].reset(archive, zip_discard);
    return archive;
}

auto ImageStore::With(std::string_view name, const auto& use) const
{
    std::string text(name);
    std::ranges::replace(text, '\\', '/');
    const size_t mark = text.find("@/");
    const std::string outer = text.substr(0, mark);
    const bool isBesideMap = outer.starts_with(".../");
    const std::filesystem::path path = isBesideMap ? m_mapFolder / outer.substr(2) : m_workingFolder / outer;
    if (mark == std::string::npos)
        return use(LooseImage(path, isBesideMap || outer.starts_with('/')
                                        ? ""
                                        : "; a path starts at the working folder or, after .../, at the map file's"));
    const std::scoped_lock lock(m_archives->mutex);
    return use(ZippedImage(Archive(path), text.substr(mark + 2)));
}

std::string ImageStore::Read(std::string_view name) const
{
    return With(name, [](const auto& image) { return image.Read(0, SizeWithinLimit(image)); });
}

ImageEnds ImageStore::ReadEnds(std::string_view name) const
{
    return With(name, [](const auto& image) {
        const size_t size = SizeWithinLimit(image);
        if (size <= ImageEndBytes)
            return ImageEnds{};
        return ImageEnds{image.Read(0, ImageEndBytes),
                         image.CanSeek() ? image.Read(size - ImageEndBytes, ImageEndBytes) : ""};
    });
}
} // namespace lockstep
