// The temporary places in which `lockstep check` and `lockstep commit` run a program, so that the user's files stay as
// they are.
#pragma once

#include "Tools/Launch.h"
#include "Tools/Mirror.h"

namespace lockstep::tools
{
class TemporaryFolder
{
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    std::filesystem::path Path() const { return m_path; }
    std::filesystem::path operator/(const char* name) const { return std::filesystem::path(m_path) / name; }

private:
    std::string m_path;
};

/// While it exists, this process's current folder is a fresh mirror of the one that it had.
class ScratchPlace
{
public:
    ScratchPlace(const TemporaryFolder& temporary, bool hidesCheckpoints);
    ScratchPlace(const ScratchPlace&) = delete;
    ScratchPlace& operator=(const ScratchPlace&) = delete;
    ~ScratchPlace();

    bool HasFoundCheckpoints() const { return m_mirror.HasFoundCheckpoints(); }

    /// Returns a launch of that many workers in the mirror. The program itself runs from where it is, since it may find
    /// its libraries from there. An argument that names a place in the current folder by its absolute path, alone or
    /// after an equals sign, names the mirror instead.
    Launch Enter(Launch launch, size_t workers) const;

private:
    std::filesystem::path m_home = std::filesystem::current_path();
    std::filesystem::path m_scratch;
    Mirror m_mirror;
};

/// Watches the folder in which a run leaves its records.
class StallWatch
{
public:
    explicit StallWatch(std::filesystem::path folder) : m_folder(std::move(folder)) {}

    /// Returns how long it has been since a file there grew. Call it regularly.
    Seconds Silence();

private:
    std::filesystem::path m_folder;
    uintmax_t m_bytes = 0;
    TimePoint m_lastChange = Clock::now();
};
} // namespace lockstep::tools
