#include "Base/Profile/TraceFile.h"

#include "Base/AwakeClock.h"
#include "Base/Errors.h"
#include "Base/Text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <thread>

namespace lockstep
{
namespace
{
constexpr std::string_view TraceEnding = "\n]}\n";
constexpr std::string_view IdentityKey = R"("file":")";
constexpr size_t MostHeaderBytes = 512;

std::string HeaderStart(int64_t run)
{
    return fmt::format(R"({{"otherData":{{"format":"lockstep-profile","version":1,"run":"{}",{})", run, IdentityKey);
}

// The header ends with an event, so that every later event can begin with a comma.
std::string NewHeader(int64_t run)
{
    return HeaderStart(run) + std::to_string(std::random_device()()) +
           R"("},"displayTimeUnit":"ms","traceEvents":[)"
           R"({"ph":"M","name":"process_sort_index","pid":1,"tid":0,"args":{"sort_index":0}})";
}
} // namespace

std::string JsonString(std::string_view text)
{
    std::string quoted = "\"";
    for (const char c : ToUtf8(ToWide(text))) // The round trip drops bytes that are not valid UTF-8.
        if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ')
            quoted += fmt::format("\\u{:04x}", static_cast<int>(c));
        else
            quoted += c;
    return quoted + '"';
}

TraceFile::TraceFile(const std::filesystem::path& path) : m_path(std::filesystem::absolute(path))
{
    std::error_code ignored; // If this fails, open reports the cause below.
    create_directories(m_path.parent_path(), ignored);
    if (exists(m_path, ignored) && !is_regular_file(m_path, ignored))
        Fail("it is not a regular file");
    constexpr mode_t permissions = 0666;
    m_file = open(m_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, permissions);
    if (m_file < 0)
        Fail(std::strerror(errno));
}

TraceFile::~TraceFile()
{
    close(m_file);
}

void TraceFile::Fail(const std::string& cause) const
{
    ThrowRuntimeError("cannot write the profile '{}': {}", m_path.string(), cause);
}

size_t TraceFile::Size() const
{
    struct stat status = {};
    if (fstat(m_file, &status) != 0)
        Fail(std::strerror(errno));
    return static_cast<size_t>(status.st_size);
}

std::string TraceFile::Read(size_t offset, size_t bytes) const
{
    std::string text(bytes, '\0');
    const ssize_t count = pread(m_file, text.data(), bytes, static_cast<off_t>(offset));
    if (count < 0)
        Fail(std::strerror(errno));
    text.resize(static_cast<size_t>(count));
    return text;
}

void TraceFile::WriteEnd(size_t offset, std::string_view text) const
{
    while (!text.empty())
    {
        const ssize_t count = pwrite(m_file, text.data(), text.size(), static_cast<off_t>(offset));
        if (count < 0)
            Fail(std::strerror(errno));
        offset += static_cast<size_t>(count);
        text.remove_prefix(static_cast<size_t>(count));
    }
    if (ftruncate(m_file, static_cast<off_t>(offset)) != 0)
        Fail(std::strerror(errno));
}

void TraceFile::AppendWhileLocked(int64_t run, std::string_view events) const
{
    if (!Read(0, MostHeaderBytes).starts_with(HeaderStart(run)))
        WriteEnd(0, NewHeader(run).append(TraceEnding));

    // A worker that was killed while writing leaves an incomplete event at the end, which is overwritten.
    constexpr size_t longestEvent = size_t{1} << 20;
    const size_t size = Size();
    size_t end = size - TraceEnding.size();
    if (Read(end, TraceEnding.size()) != TraceEnding)
    {
        const size_t from = size - std::min(size, longestEvent);
        const size_t comma = Read(from, longestEvent).rfind(",\n");
        if (comma == std::string::npos)
            Fail("something else has written to it");
        end = from + comma;
    }
    try
    {
        WriteEnd(end, std::string(events).append(TraceEnding));
    }
    catch (const std::runtime_error&)
    {
        WriteEnd(end, TraceEnding); // Restore the old ending, for which even a full disk has room.
        throw;
    }
}

// This never blocks, because the process that holds the lock may be suspended.
bool TraceFile::TryToAppend(int64_t run, std::string_view events)
{
    if (flock(m_file, LOCK_EX | LOCK_NB) != 0)
    {
        if (errno == EWOULDBLOCK)
            return false;
        Fail(fmt::format("it cannot be locked: {}", std::strerror(errno)));
    }
    const std::unique_ptr<int, void (*)(const int*)> unlock(&m_file, [](const int* file) { flock(*file, LOCK_UN); });
    AppendWhileLocked(run, events);
    return true;
}

void TraceFile::Append(int64_t run, std::string_view events)
{
    const auto deadline = AwakeClock::now() + std::chrono::seconds(10);
    while (!TryToAppend(run, events))
    {
        if (AwakeClock::now() > deadline)
            Fail("another process keeps it locked");
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

uint32_t TraceFile::Identity() const
{
    const std::string header = Read(0, MostHeaderBytes);
    return static_cast<uint32_t>(std::stoul(header.substr(header.find(IdentityKey) + IdentityKey.size())));
}

std::string TraceFile::Events() const
{
    const TraceFile reopened(m_path); // NFS shows what other hosts have written only after an open.
    std::string text = reopened.Read(0, reopened.Size());
    if (!text.ends_with(TraceEnding))
        Fail("something else has written to it");
    text.resize(text.size() - TraceEnding.size());
    return text.erase(0, text.find(",\n"));
}
} // namespace lockstep
