#include "Tools/Scratch.h"

#include <span>
#include <utility>

namespace lockstep::tools
{
TemporaryFolder::TemporaryFolder() : m_path(canonical(std::filesystem::temp_directory_path()) / "lockstep-check-XXXXXX")
{
    CheckSyscall(mkdtemp(m_path.data()) ? 0 : -1, m_path.c_str());
}

TemporaryFolder::~TemporaryFolder()
{
    std::error_code ignored;
    std::filesystem::remove_all(m_path, ignored);
}

ScratchPlace::ScratchPlace(const TemporaryFolder& temporary, bool hidesCheckpoints)
    : m_scratch(temporary / "scratch"), m_mirror(m_home, m_scratch / "mirror", temporary.Path(), hidesCheckpoints)
{
    current_path(m_mirror.PlaceOf(m_home));
}

ScratchPlace::~ScratchPlace()
{
    std::error_code ignored;
    current_path(m_home, ignored);
    remove_all(m_scratch, ignored);
}

Launch ScratchPlace::Enter(Launch launch, size_t workers) const
{
    const std::string home = m_home;
    const std::string mirror = m_mirror.PlaceOf(m_home);
    launch.workers = launch.hosts.front().workers = workers;
    launch.environment["LOCKSTEP_SCRATCH"] = m_scratch;
    launch.environment["PWD"] = mirror;
    if (launch.program.front().find('/') != std::string::npos)
        launch.program.front() = m_home / launch.program.front();
    for (std::string& word : std::span(launch.program).subspan(1))
    {
        const size_t start = word.starts_with('/') ? 0 : word.find('=') + 1;
        if ((word.substr(start) + '/').starts_with(home + '/'))
            word.replace(start, home.size(), mirror);
    }
    return launch;
}

Seconds StallWatch::Silence()
{
    uintmax_t bytes = 0;
    std::error_code ignored; // A temporary file may be renamed at any time.
    for (const auto& entry : std::filesystem::directory_iterator(m_folder))
        bytes += entry.file_size(ignored);
    if (std::exchange(m_bytes, bytes) != bytes)
        m_lastChange = Clock::now();
    return Clock::now() - m_lastChange;
}
} // namespace lockstep::tools
