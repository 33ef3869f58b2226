#include "Base/Files.h"

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Text.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <random>

namespace fs = std::filesystem;

namespace lockstep
{
namespace
{
[[noreturn]] void Fail(const fs::path& path, int error)
{
    ThrowRuntimeError("cannot write '{}': {}", path.string(), std::strerror(error));
}

// Errors name `shownAs`, which is the caller's path when `path` is a temporary file or a folder.
void Sync(const fs::path& path, const fs::path& shownAs)
{
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    const int error = file < 0 || fsync(file) != 0 ? errno : 0;
    if (file >= 0)
        close(file);
    if (error != 0 && error != EINVAL) // Some file systems cannot sync a folder.
        Fail(shownAs, error);
}

void Write(const fs::path& path, const fs::path& shownAs, const Writer& write)
{
    std::error_code error;
    if (path.has_parent_path())
        fs::create_directories(path.parent_path(), error);
    if (error)
        Fail(shownAs, error.value());
    std::ofstream file(path, std::ios::binary);
    if (file)
        write(file);
    if (file)
        file.close();
    if (!file)
        Fail(shownAs, errno);
}

// Returns the folder in which `lockstep check` runs the program, or an empty path.
const fs::path& ScratchFolder()
{
    static const fs::path folder = TextSetting("LOCKSTEP_SCRATCH", "");
    return folder;
}
} // namespace

fs::path PathOf(std::wstring_view name)
{
    std::error_code ignored;
    const fs::path output = OutputPathOf(name);
    return ScratchFolder().empty() || fs::exists(output, ignored) ? output : fs::path(ToUtf8(name));
}

fs::path OutputPathOf(std::wstring_view name)
{
    fs::path path = ToUtf8(name);
    std::error_code ignored;
    if (ScratchFolder().empty() || path.empty() || fs::is_other(path, ignored))
        return path;

    // A link to a file is left unresolved, because ReplaceFile replaces the link itself here.
    const fs::path whole = fs::absolute(path);
    const fs::path resolved = fs::is_directory(whole, ignored)
                                  ? fs::weakly_canonical(whole, ignored)
                                  : fs::weakly_canonical(whole.parent_path(), ignored) / whole.filename();
    if (resolved.native().starts_with(ScratchFolder().native() + '/'))
        return path;
    return ScratchFolder() / "elsewhere" / resolved.relative_path();
}

void WriteDurably(const fs::path& path, const Writer& write)
{
    Write(path, path, write);
    Sync(path, path);
}

void ReplaceFile(const fs::path& path, const Writer& write)
{
    std::error_code ignored;
    const fs::file_status old = fs::status(path, ignored);
    if (path.empty() || (fs::exists(old) && !fs::is_regular_file(old)))
        return Write(path, path, write); // A special file, such as /dev/stdout, must not be replaced.

    // The name is random, because programs often let every rank save to the same path.
    const fs::path target = fs::exists(old) && ScratchFolder().empty() ? fs::canonical(path) : path;
    const fs::path temporary = target.parent_path() / fmt::format(".lockstep-{:08x}.tmp", std::random_device()());
    try
    {
        Write(temporary, path, write);
        Sync(temporary, path);
        if (fs::exists(old))
            fs::permissions(temporary, old.permissions(), ignored);
        Rename(temporary, target);
    }
    catch (...)
    {
        fs::remove(temporary, ignored);
        throw;
    }
    SyncFolderOf(target);
}

void Rename(const fs::path& from, const fs::path& to)
{
    if (std::rename(from.c_str(), to.c_str()) != 0)
        Fail(to, errno);
}

void SyncFolderOf(const fs::path& path)
{
    Sync(path.has_parent_path() ? path.parent_path() : ".", path);
}
} // namespace lockstep
