// A data file, open for reading at any offset.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

namespace lockstep
{
/// Failures throw, with the path and the cause. Several threads may read at once.
class InputFile
{
public:
    /// What is not a regular file, such as a pipe, is first copied into a temporary one.
    explicit InputFile(std::string path);

    const std::string& Path() const { return m_path; }
    uint64_t Size() const { return m_size; }

    /// Changes with the file's contents. It is empty for a pipe.
    const std::string& Fingerprint() const { return m_fingerprint; }

    /// Fills `bytes`, or throws if the file has been written to since it was opened.
    void Read(uint64_t offset, std::span<char> bytes) const;

    [[noreturn]] void ReportChange() const;

private:
    std::string m_path;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> m_file;
    uint64_t m_size = 0;
    std::string m_stamp; // Its size and the time of the last write.
    std::string m_fingerprint;
};
} // namespace lockstep
