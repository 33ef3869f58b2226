// A file in Chrome's trace format, to which several workers append. It is whole JSON after each append.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace lockstep
{
/// With its quotes.
std::string JsonString(std::string_view text);

/// Failures throw, with the path and the cause.
class TraceFile
{
public:
    /// Makes the file and its folders if they are missing. What is in it stays until the first append.
    explicit TraceFile(const std::filesystem::path& path);
    ~TraceFile();

    TraceFile(const TraceFile&) = delete;
    TraceFile& operator=(const TraceFile&) = delete;

    /// Each event follows a comma and a line feed. The file starts afresh if it is that of another `run`.
    /// Returns false, and does nothing, if another worker is appending.
    bool TryToAppend(int64_t run, std::string_view events);

    /// Tries for a few seconds.
    void Append(int64_t run, std::string_view events);

    /// After an append, the same for all workers that have this very file, by whatever path and on whatever host.
    uint32_t Identity() const;

    /// All events, in the form that Append takes. Nobody may be appending.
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
