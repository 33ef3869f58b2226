#include "Base/Launcher.h"

#include "Base/Environment.h"

#include <filesystem>
#include <fstream>

void lockstep::TellLauncherOfJoining()
{
    const std::filesystem::path pipe = TextSetting("LOCKSTEP_LAUNCHER_PIPE", "");
    std::error_code ignored;
    if (is_fifo(pipe, ignored))
        std::ofstream(pipe) << "\x1elockstep-joined\n";
}
