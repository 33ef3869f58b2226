// What the launcher's variables say about this process.
#pragma once

#include <optional>
#include <string>

namespace lockstep
{
struct Launch
{
    /// The variable that gives `count`. Empty without a launcher.
    std::string countVariable;
    size_t count = 1;

    /// Missing if the launcher started one process for all workers.
    std::optional<size_t> rank;
    std::optional<size_t> localRank;
    std::optional<size_t> localCount;

    /// Whether our MPI library can find the other workers.
    bool servesMpi = false;

    /// Differs between the jobs that run on a host at one time. It may be empty.
    std::string jobId;
};

/// Throws if the variables contradict each other.
Launch CurrentLaunch();
} // namespace lockstep
