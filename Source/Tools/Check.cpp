#include "Tools/Check.h"

#include "Tools/Digests.h"
#include "Tools/ErrorLog.h"
#include "Tools/Host.h"
#include "Tools/Scratch.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <utility>

namespace lockstep::tools
{
namespace
{
constexpr size_t DefaultSteps = 100;
constexpr size_t DefaultBytes = size_t{1} << 30;
constexpr const char* DigestsVariable = "LOCKSTEP_RECORD_DIGESTS";

// Ends the exact check, because the program cannot train exactly. The message says why.
struct NotExact : std::runtime_error
{
    using runtime_error::runtime_error;
};

// Returns whether a line of standard error is one of the errors with which the library refuses to train exactly.
bool IsRefusalOfExactTraining(std::string_view line)
{
    static constexpr std::array phrases{"virtual workers cannot be combined with", "cuts a part of the minibatch",
                                        "was not dealt for this rank of a learner with",
                                        "would move to other virtual workers", "for only some virtual workers"};
    const auto has = [&](const char* phrase) { return line.find(phrase) != std::string_view::npos; };
    return std::ranges::any_of(phrases, has) || (has(" ranks, but only ") && has(" virtual workers"));
}

// Follows rank 0's digests, to see whether all of its updates are exact.
class ExactnessWatch
{
public:
    explicit ExactnessWatch(const std::filesystem::path& folder) : m_reader(folder, 0) {}

    bool HasFoundInexactUpdate()
    {
        for (; const UpdateDigest* const digest = m_reader.Peek(); m_reader.Pop())
            if (digest->virtualWorkers == 0)
                return true;
        return false;
    }

private:
    DigestReader m_reader;
};

class Checker
{
public:
    Checker(const Launch& launch, const CheckOptions& options) : m_launch(launch), m_options(options) {}

    CheckResult Run()
    {
        if (m_options.tolerance)
            return CheckWithTolerances("a tolerance was given", {});
        try
        {
            return CheckExactly();
        }
        catch (const NotExact& reason)
        {
            WriteError(fmt::format("lockstep: {}, so the check starts again, with tolerances\n", reason.what()));
            return CheckWithTolerances(reason.what(), {{VirtualWorkersVariable, std::nullopt}});
        }
    }

private:
    CheckResult CheckWithTolerances(const std::string& reason, Environment settings)
    {
        settings["LOCKSTEP_RECORD_STEPS"] = std::to_string(m_options.steps.value_or(DefaultSteps));
        if (!m_options.steps)
            settings["LOCKSTEP_RECORD_BYTES"] = std::to_string(DefaultBytes);
        RecordFirst(1, m_records.ofOne, settings);
        settings["LOCKSTEP_RECORD_FOLLOW"] = m_records.ofOne;
        Record(m_records.workers, m_records.ofMany, settings);
        CheckResult result = CompareRecords(m_records, m_options.tolerance);
        result.text += "\n  this was a check with tolerances, because " + reason;
        return result;
    }

    CheckResult CheckExactly()
    {
        Environment settings{{DigestsVariable, "1"}};
        settings[VirtualWorkersVariable] =
            FromEnvironment(VirtualWorkersVariable).value_or(std::to_string(m_records.workers));
        if (m_options.steps)
            settings["LOCKSTEP_RECORD_STEPS"] = std::to_string(*m_options.steps);
        else
            WriteError("lockstep: comparing the whole run, bit for bit; steps=N ends it sooner\n");

        // The workers run first, because only they can find that their shares cut a part, and a run may be very long.
        RecordFirst(m_records.workers, m_records.ofMany, settings, [&] { return TrainsWithoutJoining(m_records); });
        if (TrainsWithoutJoining(m_records))
            return NotJoined(m_records);
        DigestComparison comparison(m_records);
        Record(1, m_records.ofOne, settings, [&] { return comparison.Advance(); });
        const std::optional<UpdateDigest> first = DigestAt(m_records.ofOne, 0);
        if (!first)
            return NothingToCompare();
        comparison.Advance();
        const std::optional<size_t> update = comparison.FirstDifference();
        CheckResult result = update ? Investigate(*update, settings) : comparison.Finish();
        result.text += fmt::format("\n  this was an exact check, with {} virtual workers, in which every bit of the "
                                   "gradients and weights must be equal",
                                   first->virtualWorkers);
        return result;
    }

    // Repeats both runs up to an update whose digests differ, to get its tensors.
    CheckResult Investigate(size_t update, Environment settings)
    {
        const UpdateDigest before = DigestAt(m_records.ofOne, update).value_or(UpdateDigest());
        WriteError(fmt::format("lockstep: running again up to step {}, to see what is wrong there\n", before.step));
        settings["LOCKSTEP_RECORD_ONLY"] = std::to_string(update);
        Record(1, m_records.ofOne, settings);
        if (DigestAt(m_records.ofOne, update) != before)
            return Parting(m_records, before.step,
                           "two runs with one worker differ there too: fix the program's random seeds");
        Record(m_records.workers, m_records.ofMany, settings);
        // Shares that are dealt in turn are correct, but their sums are rounded differently from the start.
        if (update == 0 && !FromEnvironment(VirtualWorkersVariable) && FirstGradientsDifferSlightly(m_records))
            throw NotExact("the first gradients differ slightly: the workers' shares are probably not consecutive");
        return Parting(
            m_records, before.step,
            DescribeDifference(m_records, update)
                .value_or("they agreed there when they ran again, so the workers do not always compute the same"));
    }

    void RecordFirst(size_t workers, const std::filesystem::path& folder, const Environment& settings,
                     const std::function<bool()>& isDecided = {})
    {
        Record(workers, folder, settings, isDecided);
        // A program that has been run to its end finds its last checkpoint, and has nothing left to do.
        if (!is_empty(folder) || !m_hasFoundCheckpoints || std::exchange(m_hidesCheckpoints, true))
            return;
        WriteError("lockstep: the program made no training step, so it runs again without its checkpoints\n");
        Record(workers, folder, settings, isDecided);
    }

    // Runs the program in a fresh scratch place, and has the library record its updates in `folder`. The run is ended
    // early once `isDecided` returns true.
    void Record(size_t workers, const std::filesystem::path& folder, const Environment& settings,
                const std::function<bool()>& isDecided = {})
    {
        const ScratchPlace place(m_temporary, m_hidesCheckpoints);
        m_hasFoundCheckpoints = place.HasFoundCheckpoints();
        Launch launch = place.Enter(m_launch, workers);
        launch.environment.insert(settings.begin(), settings.end());
        launch.environment["LOCKSTEP_RECORD"] = folder;
        remove_all(folder);
        create_directory(folder);
        WriteError(fmt::format("lockstep: running with {} worker{}\n", workers, workers == 1 ? "" : "s"));

        ExactnessWatch watch(folder);
        std::optional<TimePoint> firstFull;
        bool isRefused = false;
        StallWatch progress(folder);
        bool hasStalled = false;
        const Outcome outcome = RunOnce(
            launch,
            {.onLine = [&](const std::string& line) { isRefused = isRefused || IsRefusalOfExactTraining(line); },
             .shouldStop =
                 [&] {
                     hasStalled = m_options.patience && progress.Silence() > *m_options.patience;
                     return hasStalled || watch.HasFoundInexactUpdate() || (isDecided && isDecided()) ||
                            IsComplete(folder, workers, firstFull);
                 }});
        if (outcome.status != 0 && !outcome.wasInterrupted && isRefused && settings.contains(DigestsVariable))
            throw NotExact("the program cannot train with virtual workers");
        if (outcome.status != 0 || hasStalled)
            throw RunFailed(outcome);
        if (watch.HasFoundInexactUpdate())
            throw NotExact("the program has a learner that does not use virtual workers");
    }

    // A run is complete once every rank has recorded enough steps, or ten seconds after the first has. The others may
    // never get there: processes that have not joined the job all record as rank 0, and a rank may take fewer steps
    // than its peers.
    static bool IsComplete(const std::filesystem::path& folder, size_t workers, std::optional<TimePoint>& firstFull)
    {
        size_t full = 0;
        for (size_t rank = 0; rank < workers; ++rank)
            full += HasMoreSteps(folder, rank) ? 1 : 0;
        if (full != 0 && !firstFull)
            firstFull = Clock::now();
        return full == workers || (firstFull && Clock::now() > *firstFull + Seconds(10));
    }

    const Launch& m_launch;
    CheckOptions m_options;
    TemporaryFolder m_temporary;
    Records m_records{m_temporary / "one", m_temporary / "many", m_launch.workers};
    bool m_hasFoundCheckpoints = false;
    bool m_hidesCheckpoints = false;
};
} // namespace

CheckResult CompareWorkerCounts(const Launch& launch, const CheckOptions& options)
{
    return Checker(launch, options).Run();
}

int Check(const Launch& launch, const CheckOptions& options)
{
    try
    {
        const CheckResult result = CompareWorkerCounts(launch, options);
        std::cout << (result.agrees ? "lockstep check passed: " : "lockstep check failed: ") << result.text << '\n';
        return result.agrees ? 0 : 1;
    }
    catch (const RunFailed& failure)
    {
        return failure.outcome.status;
    }
}
} // namespace lockstep::tools
