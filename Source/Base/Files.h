// Writing files safely, so that a crash or a full disk does not destroy an existing file. On failure, these functions
// throw an error with the path and the cause.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string_view>

namespace lockstep
{
/// A function that writes the contents of a file.
using Writer = std::function<void(std::ostream&)>;

/// Converts a file name of the public API to a path. Names are encoded as UTF-8, whatever the process's locale is.
/// Under `lockstep check`, it returns the OutputPathOf the name if the run has written that.
std::filesystem::path PathOf(std::wstring_view name);

/// Like PathOf, for a file or folder that the library writes. Under `lockstep check`, a name that leads out of the
/// scratch folder is given a place inside it.
std::filesystem::path OutputPathOf(std::wstring_view name);

/// Creates any missing folders, writes the file in place, and waits until it is on the disk.
void WriteDurably(const std::filesystem::path& path, const Writer& write);

/// Writes a temporary file durably and renames it to `path`, so readers see either the old contents or the new. If
/// `path` is a symbolic link, its target is replaced. A device or a pipe is written directly.
void ReplaceFile(const std::filesystem::path& path, const Writer& write);

void Rename(const std::filesystem::path& from, const std::filesystem::path& to);

/// Waits until the folder that contains `path` is on the disk. A rename survives a crash only after this.
void SyncFolderOf(const std::filesystem::path& path);
} // namespace lockstep
