// A text file that appears whole or not at all.
#pragma once

#include <cstdio>
#include <filesystem>

namespace lockstep::brainscript
{
class OutputFile
{
public:
    /// "-" is the standard output. Missing folders are made.
    explicit OutputFile(std::filesystem::path path);
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;
    ~OutputFile();

    void Write(std::string_view text);
    void Commit();

private:
    [[noreturn]] void ThrowSystemError() const;

    std::filesystem::path m_path, m_temporary;
    std::FILE* m_file = stdout;
};
} // namespace lockstep::brainscript
