#include "Tools/Check.h"

#include "Tools/ErrorLog.h"

#include <fmt/core.h>

#include <iostream>

namespace lockstep::tools
{
namespace
{
constexpr size_t DefaultSteps = 100;
constexpr size_t DefaultBytes = size_t{1} << 30;

class TemporaryFolder
{
public:
    TemporaryFolder() : m_path(absolute(std::filesystem::temp_directory_path() / "lockstep-check-XXXXXX"))
    {
        CheckSyscall(mkdtemp(m_path.data()) ? 0 : -1, m_path.c_str());
    }

    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    ~TemporaryFolder()
    {
        std::error_code ignored;
        std::filesystem::remove_all(m_path, ignored);
    }

    std::filesystem::path operator/(const char* name) const { return std::filesystem::path(m_path) / name; }

private:
    std::string m_path;
};

// Runs the program with `workers` workers, and has the library record its updates in `folder`.
Outcome Record(Launch launch, size_t workers, const std::filesystem::path& folder, const CheckOptions& options)
{
    launch.workers = launch.hosts.front().workers = workers;
    launch.environment["LOCKSTEP_RECORD"] = folder;
    launch.environment["LOCKSTEP_RECORD_STEPS"] = std::to_string(options.steps.value_or(DefaultSteps));
    launch.environment["LOCKSTEP_RECORD_BYTES"] =
        options.steps ? std::nullopt : std::optional(std::to_string(DefaultBytes));
    std::filesystem::create_directory(folder);
    WriteError(fmt::format("lockstep: running with {} worker{}\n", workers, workers == 1 ? "" : "s"));

    // Stop the run once every rank has recorded enough steps, or ten seconds after the first has. The others may never
    // get there: processes that have not joined the job all record as rank 0, and a rank may take fewer steps than its
    // peers.
    std::optional<TimePoint> firstFull;
    return RunOnce(launch, [&] {
        size_t full = 0;
        for (size_t rank = 0; rank < workers; ++rank)
            full += HasMoreSteps(folder, rank) ? 1 : 0;
        if (full != 0 && !firstFull)
            firstFull = Clock::now();
        return full == workers || (firstFull && Clock::now() > *firstFull + Seconds(10));
    });
}
} // namespace

int Check(const Launch& launch, const CheckOptions& options)
{
    const TemporaryFolder records;
    if (const int status = Record(launch, 1, records / "one", options).status)
        return status;
    Launch follower = launch;
    follower.environment["LOCKSTEP_RECORD_FOLLOW"] = records / "one";
    const Outcome many = Record(follower, launch.workers, records / "many", options);
    if (many.status != 0)
        return many.status;
    const CheckResult result = CompareRecords(records / "one", records / "many", launch.workers, options.tolerance);
    std::cout << (result.agrees ? "lockstep check passed: " : "lockstep check failed: ") << result.text << '\n';
    return result.agrees ? 0 : 1;
}
} // namespace lockstep::tools
