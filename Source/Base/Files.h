// Writing files so that a crash or a full disk cannot leave half of one. Failures throw, with the path and the cause.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string_view>

namespace lockstep
{
using Writer = std::function<void(std::ostream&)>;

/// Whatever the process's locale, file names are UTF-8.
std::filesystem::path PathOf(std::wstring_view name);

/// Makes missing folders, writes the file and waits until it is on the disk.
void WriteDurably(const std::filesystem::path& path, const Writer& write);

/// The same under a temporary name, which then replaces the file in one step. A link stays a link.
void ReplaceFile(const std::filesystem::path& path, const Writer& write);

void Rename(const std::filesystem::path& from, const std::filesystem::path& to);

/// Waits until the names in the file's folder are on the disk.
void SyncFolderOf(const std::filesystem::path& path);
} // namespace lockstep
