// A cache file begins with a line that names the format and its version. The settings, the fingerprint, the numbers and
// the warnings follow, and a CRC-32 of all that ends the file. Numbers have 64 bits, and each list or text is preceded
// by its size.
#include "Readers/IndexCache.h"

#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Worker.h"

#include <boost/crc.hpp>

#include <cstring>
#include <fstream>

namespace lockstep
{
namespace
{
constexpr std::string_view IndexTitle = "Lockstep index 1\n";

// Replaces the data file's path at the start of a stored warning, since the next program may use a different path.
constexpr std::string_view PathMark = "\n";

uint64_t ChecksumOf(std::string_view bytes)
{
    boost::crc_32_type crc;
    crc.process_bytes(bytes.data(), bytes.size());
    return crc.checksum();
}

void PutWord(std::string& bytes, uint64_t word)
{
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

void PutText(std::string& bytes, std::string_view text)
{
    PutWord(bytes, text.size());
    bytes += text;
}

std::string_view TakeBytes(std::string_view& bytes, size_t count)
{
    if (count > bytes.size())
        ThrowRuntimeError("it is cut short");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
}

uint64_t TakeStoredWord(std::string_view& bytes)
{
    uint64_t word = 0;
    std::memcpy(&word, TakeBytes(bytes, sizeof word).data(), sizeof word);
    return word;
}

std::string WithPrefixReplaced(std::string_view text, std::string_view from, std::string_view to)
{
    return text.starts_with(from) ? std::string(to).append(text.substr(from.size())) : std::string(text);
}

struct Cache
{
    std::string dataPath;
    std::filesystem::path path;
    std::string header;

    // If something other than a regular file has the cache's name, such as a link, it is neither followed nor replaced.
    void RequireOrdinary() const
    {
        if (const auto status = std::filesystem::symlink_status(path); exists(status) && !is_regular_file(status))
            ThrowRuntimeError("it is not a regular file");
    }

    StoredIndex Read() const
    {
        RequireOrdinary();
        std::ifstream file(path, std::ios::binary);
        std::string bytes(header.size(), '\0');
        if (!file.read(bytes.data(), std::ssize(bytes)) || bytes != header)
            ThrowRuntimeError("there is none for this state of the file");
        bytes.append(std::istreambuf_iterator<char>(file), {});

        std::string_view rest = std::string_view(bytes).substr(header.size());
        StoredIndex index;
        for (uint64_t count = TakeStoredWord(rest); count != 0; --count)
            index.numbers.push_back(TakeStoredWord(rest));
        for (uint64_t count = TakeStoredWord(rest); count != 0; --count)
        {
            const uint64_t size = TakeStoredWord(rest);
            index.warnings.push_back(WithPrefixReplaced(TakeBytes(rest, size), PathMark, dataPath));
        }
        const uint64_t checksum = ChecksumOf(std::string_view(bytes).substr(0, bytes.size() - rest.size()));
        if (TakeStoredWord(rest) != checksum || !rest.empty())
            ThrowRuntimeError("it is damaged");
        return index;
    }

    void Write(const StoredIndex& index) const
    {
        RequireOrdinary();
        std::string bytes = header;
        PutWord(bytes, index.numbers.size());
        for (const uint64_t number : index.numbers)
            PutWord(bytes, number);
        PutWord(bytes, index.warnings.size());
        for (const std::string& warning : index.warnings)
            PutText(bytes, WithPrefixReplaced(warning, dataPath, PathMark));
        PutWord(bytes, ChecksumOf(bytes));
        ReplaceFile(path, [&](std::ostream& file) { file << bytes; });
    }

    // The cache only saves time, so failing to read or write it is not an error.
    StoredIndex ReadOrBuild(const std::function<StoredIndex()>& build) const
    {
        try
        {
            return Read();
        }
        catch (const std::runtime_error& error)
        {
            Log(CNTK::TraceLevel::Info, fmt::format("{}: building the index, because {}", path.string(), error.what()));
        }
        StoredIndex index = build();
        try
        {
            Write(index);
        }
        catch (const std::runtime_error& error)
        {
            Log(CNTK::TraceLevel::Info, fmt::format("{}: the index is not cached: {}", path.string(), error.what()));
        }
        return index;
    }
};
} // namespace

uint64_t TakeNumber(std::span<const uint64_t>& numbers)
{
    if (numbers.empty())
        ThrowRuntimeError("the index beside a data file is incomplete: delete it");
    const uint64_t first = numbers.front();
    numbers = numbers.subspan(1);
    return first;
}

StoredIndex CachedIndex(const std::string& path, const std::string& settings, const std::string& fingerprint,
                        const std::function<StoredIndex()>& build)
{
    // The name includes a hash of the settings, so programs that read one file in different ways keep separate caches.
    Cache cache{path, fmt::format("{}.{:08x}.index", path, ChecksumOf(settings)), std::string(IndexTitle)};
    PutText(cache.header, settings);
    PutText(cache.header, fingerprint);
    StoredIndex index = fingerprint.empty() ? build() : cache.ReadOrBuild(build);
    for (const std::string& warning : index.warnings)
        Log(CNTK::TraceLevel::Warning, warning);
    return index;
}

std::string FingerprintForCache(const InputFile& file)
{
    constexpr uint64_t smallest = uint64_t{1} << 20;
    return file.IsRegular() && file.Size() >= smallest ? file.Fingerprint() : "";
}

IndexProgress::IndexProgress(std::string path, uint64_t total, bool isShown)
    : m_path(std::move(path)), m_total(total), m_isShown(isShown && total != 0 && CurrentWorker().rank == 0),
      m_next(std::chrono::steady_clock::now())
{
    constexpr uint64_t surelySlow = uint64_t{128} << 20;
    if (total < surelySlow)
        m_next += std::chrono::seconds(1);
}

void IndexProgress::Reach(uint64_t done)
{
    const auto now = std::chrono::steady_clock::now();
    const bool isDone = done >= m_total;
    if (!m_isShown || (isDone ? !m_hasPrinted : now < m_next))
        return;
    std::fputs(fmt::format("lockstep: indexing {}: {}%\n", m_path, isDone ? 100 : done * 100 / m_total).c_str(),
               stderr);
    m_hasPrinted = true;
    m_isShown = !isDone;
    m_next = now + std::chrono::seconds(2);
}
} // namespace lockstep
