// A file in Chrome's trace format, to which several workers append. The file is valid JSON after each append.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace lockstep
{
/// Returns `text` as a JSON string, including the quotes.
std::string JsonString(std::string_view text);

/// On failure, the methods throw an error with the path and the cause.
class TraceFile
{
public:
    /// Creates the file and its folders if they are missing. Existing contents are kept until the first append.
    explicit TraceFile(const std::filesystem::path& path);
    ~TraceFile();

    TraceFile(const TraceFile&) = delete;
    TraceFile& operator=(const TraceFile&) = delete;

    /// Appends `events`, in which each event must be preceded by a comma and a line feed. If the file belongs to a
    /// different `run`, it is emptied first. Returns false, and writes nothing, if another worker holds the file's
    /// lock.
    bool TryToAppend(int64_t run, std::string_view events);

    /// Like TryToAppend, but waits for the lock, and throws after ten seconds.
    void Append(int64_t run, std::string_view events);

    /// Returns the random number in the file's header, which the first append writes. Workers that get the same number
    /// are writing to the same file, whatever their paths and hosts.
    uint32_t Identity() const;

    /// Returns all events, in the form that Append takes. No worker may be appending at the same time.
    std::string Events() const;

    const std::filesystem::path& Path() const { return m_path; }

private:
    [[noreturn]] void Fail(const std::string& cause) const;
    size_t Size() const;
    std::string Read(size_t offset, size_t bytes) const;
    void WriteEnd(size_t offset, std::string_view text) const;
    void AppendWhileLocked(int64_t run, std::string_view events) const;

    std::filesystem::path m_path;
    int m_file = -1;
};
} // namespace lockstep
