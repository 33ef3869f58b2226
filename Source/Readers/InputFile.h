// A data file, open for reading at any offset.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <mutex>
#include <span>
#include <string>

namespace lockstep
{
/// Failures throw, with the path and the cause. So does a read after the file has been written to. Several threads may
/// read at once.
class InputFile
{
public:
    /// What is not a regular file, such as a pipe, is copied into a temporary one as it is read.
    explicit InputFile(std::string path);

    const std::string& Path() const { return m_path; }
    bool IsRegular() const { return !m_spool; }

    /// A pipe is read to its end for this.
    uint64_t Size() const;

    /// Changes with the file's contents. It is empty for a pipe, and where the file's times are too coarse to tell.
    std::string Fingerprint() const;

    /// Fills `bytes`.
    void Read(uint64_t offset, std::span<char> bytes) const;

    /// Fills `bytes` as far as the file goes, and returns how far that is.
    size_t ReadSome(uint64_t offset, std::span<char> bytes) const;

    /// For many small reads, which then need one call of RequireUnchanged after them.
    size_t ReadUnchecked(uint64_t offset, std::span<char> bytes) const;
    void RequireUnchanged() const;

    [[noreturn]] void ReportChange() const;

private:
    using Handle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

    struct Spool
    {
        std::mutex mutex;
        Handle copy{std::tmpfile(), std::fclose};
        uint64_t size = 0;
    };

    [[noreturn]] void Fail(const char* action) const;
    uint64_t SpoolUpTo(uint64_t end) const;

    std::string m_path;
    Handle m_file;
    std::unique_ptr<Spool> m_spool;
    uint64_t m_size = 0;
    int64_t m_written = 0; // In nanoseconds, as is the next.
    int64_t m_changed = 0;
};
} // namespace lockstep
