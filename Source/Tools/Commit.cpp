#include "Tools/Commit.h"

#include "BrainScript/Text/Words.h"
#include "Execution/Vetting/Protocol.h"
#include "Tools/ErrorLog.h"
#include "Tools/Scratch.h"

#include <boost/algorithm/string/replace.hpp>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>
#include <utility>

namespace lockstep::tools
{
namespace
{
using vetting::Note;

constexpr const char* CheckTopic = "lockstep check";
constexpr Seconds TimeForOneCheck{60};
constexpr Seconds TimeForOneStep{600};

// The ranks of a faulty communicator may disagree about what to do next, and then wait for each other.
constexpr Seconds TimeForStepAfterFault{10};

// How long the other ranks get to finish their steps, once one has. They may never do so.
constexpr Seconds TimeForOtherRanks{10};

// Keeps the most telling note about each object, in the order in which the objects were met.
class FindingList
{
public:
    void Add(const Note& note)
    {
        const auto known = std::ranges::find_if(
            m_notes, [&](const Note& other) { return other.topic == note.topic && other.subject == note.subject; });
        if (known == m_notes.end())
            m_notes.push_back(note);
        else if (note.kind > known->kind)
            *known = note;
    }

    const std::vector<Note>& Notes() const { return m_notes; }

private:
    std::vector<Note> m_notes;
};

// Follows the notes of one run while its workers write them.
class NoteReader
{
public:
    NoteReader(const std::filesystem::path& path, FindingList& findings) : m_findings(findings)
    {
        std::ofstream(path).close();
        m_file.open(path);
    }

    void Advance()
    {
        m_file.clear();
        for (std::string text; std::getline(m_file, text);)
        {
            m_partialLine += text;
            if (m_file.eof())
                break;
            Note note;
            if (!(std::istringstream(std::exchange(m_partialLine, {})) >> note))
                throw std::runtime_error("the program uses another version of Lockstep: use that version's tool");
            m_lastByRank[note.rank] = note;
            if (note.kind > Note::Kind::Begun)
                m_findings.Add(note);
        }
    }

    size_t RanksAfter(size_t steps) const
    {
        return static_cast<size_t>(
            std::ranges::count_if(m_lastByRank, [&](const auto& entry) { return entry.second.steps >= steps; }));
    }

    size_t Steps() const { return m_lastByRank.empty() ? 0 : m_lastByRank.begin()->second.steps; }

    std::optional<Note> OpenCheck() const
    {
        for (const auto& [rank, note] : m_lastByRank)
            if (note.kind == Note::Kind::Begun)
                return note;
        return std::nullopt;
    }

private:
    FindingList& m_findings;
    std::ifstream m_file;
    std::string m_partialLine;
    std::map<size_t, Note> m_lastByRank;
};

// While it exists, the output of programs goes to standard error, so that standard output has only the findings.
class DivertedOutput
{
public:
    DivertedOutput() { dup2(STDERR_FILENO, STDOUT_FILENO); }
    DivertedOutput(const DivertedOutput&) = delete;
    DivertedOutput& operator=(const DivertedOutput&) = delete;

    ~DivertedOutput()
    {
        dup2(m_output, STDOUT_FILENO);
        close(m_output);
    }

private:
    int m_output = CheckSyscall(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "standard output");
};

class Vetter
{
public:
    Vetter(const Launch& launch, const CommitOptions& options) : m_launch(launch), m_options(options)
    {
        create_directory(m_records);
    }

    std::vector<Note> Run()
    {
        const DivertedOutput diversion;
        RunFirst();
        if (!m_isHopeless)
        {
            if (m_steps != 0)
                Vet(vetting::Run::Workers, m_launch.workers, std::max<size_t>(StepsOfWaitingChecks(), 1));
            if (StepsOfWaitingChecks() != 0)
                Vet(vetting::Run::Resume, 1, StepsOfWaitingChecks());
        }
        AddUnusedTopics();
        m_findings.Add(CompareWorkers());
        return m_findings.Notes();
    }

private:
    static Note About(const char* topic, Note::Kind kind, std::string message)
    {
        return {.kind = kind, .topic = topic, .message = std::move(message)};
    }

    Seconds TimeForCheck() const { return m_options.timeout.value_or(TimeForOneCheck); }

    Seconds TimeForStep() const
    {
        const bool mayHang = std::ranges::any_of(m_findings.Notes(), [](const Note& note) {
            return note.topic == vetting::CommunicatorTopic && note.kind == Note::Kind::Failed;
        });
        return m_options.timeout.value_or(mayHang ? TimeForStepAfterFault : TimeForOneStep);
    }

    Note Stall(const char* topic) const
    {
        return About(topic, Note::Kind::Failed,
                     fmt::format("it made no training step for {:g} s. If it is only slow, raise timeout",
                                 TimeForStep().count()));
    }

    size_t StepsOfWaitingChecks() const
    {
        size_t steps = 0;
        for (const Note& note : m_findings.Notes())
            steps = std::max(steps, note.kind == Note::Kind::Waiting ? note.steps + 1 : 0);
        return steps;
    }

    bool HasUsedAnything() const
    {
        return m_steps != 0 ||
               std::ranges::any_of(m_findings.Notes(), [](const Note& note) { return !note.subject.empty(); });
    }

    // The checks disturb the program. So its failure after a step proves nothing, and is left to `lockstep check`.
    void RunFirst()
    {
        int status = Vet(vetting::Run::First, 1, m_options.steps);
        if (status == 0 && m_steps == 0 && m_hasFoundCheckpoints && !m_isHopeless)
        {
            WriteError("lockstep: the program made no training step, so it runs again without its checkpoints\n");
            m_hidesCheckpoints = true;
            status = Vet(vetting::Run::First, 1, m_options.steps);
        }
        if (status == 0 && m_steps == 0 && !m_isHopeless)
        {
            WriteError("lockstep: the program made no training step, so it runs again in search of learners\n");
            std::ofstream(m_records / vetting::NoStepsFile).close();
            Vet(vetting::Run::First, 1, m_options.steps);
        }
        if (status == 0)
            return;
        m_isHopeless = m_steps == 0 && m_findings.Notes().empty();
        m_findings.Add(About("program", m_isHopeless ? Note::Kind::Failed : Note::Kind::Unchecked,
                             fmt::format("it ended with status {} after {} steps, so what it would use later was not "
                                         "checked; its messages are above",
                                         status, m_steps)));
    }

    // Runs the program until it has made that many steps, and returns its exit status.
    int Vet(vetting::Run run, size_t workers, size_t steps)
    {
        const ScratchPlace place(m_temporary, m_hidesCheckpoints);
        m_hasFoundCheckpoints = place.HasFoundCheckpoints();
        Launch launch = place.Enter(m_launch, workers);
        launch.environment[vetting::FolderVariable] = m_records;
        launch.environment[vetting::RunVariable] = std::to_string(static_cast<int>(run));
        launch.environment[vetting::StepsVariable] = std::to_string(steps);
        WriteError(fmt::format("lockstep: {} with {} worker{}\n", run == vetting::Run::Resume ? "resuming" : "vetting",
                               workers, workers == 1 ? "" : "s"));

        NoteReader notes(m_records / vetting::NotesFile, m_findings);
        StallWatch progress(m_records);
        std::optional<TimePoint> firstFinish;
        bool hasStalled = false;
        const auto shouldStop = [&] {
            notes.Advance();
            hasStalled = progress.Silence() > (notes.OpenCheck() ? TimeForCheck() : TimeForStep());
            if (notes.RanksAfter(steps) != 0 && !firstFinish)
                firstFinish = Clock::now();
            return hasStalled || notes.RanksAfter(steps) >= workers ||
                   (firstFinish && !notes.OpenCheck() && Clock::now() > *firstFinish + TimeForOtherRanks);
        };
        const Outcome outcome = RunOnce(launch, {.shouldStop = shouldStop});
        if (outcome.wasInterrupted)
            throw RunFailed(outcome);
        notes.Advance();
        m_steps = std::max(m_steps, notes.Steps());
        m_isHopeless = m_isHopeless || hasStalled;
        m_hasJoined = m_hasJoined || outcome.hasJoined;

        std::optional<Note> open = notes.OpenCheck();
        if (open && (hasStalled || outcome.status != 0))
        {
            open->kind = Note::Kind::Failed;
            open->message = hasStalled
                                ? fmt::format("a call did not return within {:g} s. If it is only slow, raise "
                                              "timeout",
                                              TimeForCheck().count())
                                : fmt::format("the program ended with status {} inside this check", outcome.status);
            m_findings.Add(*open);
        }
        else if (hasStalled)
        {
            m_findings.Add(Stall("program"));
        }
        return outcome.status;
    }

    void AddUnusedTopics()
    {
        const auto addUnless = [&](const char* met, const char* topic, const char* message) {
            if (std::ranges::count(m_findings.Notes(), met, &Note::topic) == 0)
                m_findings.Add(
                    About(topic, Note::Kind::Unchecked,
                          !HasUsedAnything() || m_isHopeless ? "the program did not get far enough" : message));
        };
        using namespace vetting;
        addUnless(FunctionTopic, FunctionTopic, "the program differentiates no Function of its own");
        addUnless(LearnerTopic, LearnerTopic, "the program trains with no Learner of its own");
        addUnless(SharesTopic, "source", "the program has no MinibatchSource of its own while it trains");
        addUnless(CommunicatorTopic, CommunicatorTopic, "the program trains with no distributed learner");
    }

    Note CompareWorkers() const
    {
        if (m_isHopeless)
            return About(CheckTopic, Note::Kind::Unchecked,
                         "it was not run, because the program does not get far enough");
        try
        {
            // A program of one process still runs, since only a run without checks shows whether it fails by itself.
            const bool isOneProcess = !m_hasJoined && !m_options.hasWorkerCount && HasUsedAnything();
            Launch launch = m_launch;
            launch.workers = isOneProcess ? 1 : launch.workers;
            const CheckResult result =
                CompareWorkerCounts(launch, {m_options.steps, m_options.tolerance, TimeForStep()});
            if (HasUsedAnything() && result.text == NothingToCompare().text)
                return About(CheckTopic, Note::Kind::Unchecked,
                             "it sees only updates by a trainer or a built-in learner");
            if (isOneProcess)
                return About(CheckTopic, Note::Kind::Unchecked,
                             fmt::format("the program joins no job, so there are no workers to compare{}. To train on "
                                         "several, wrap its learner in DataParallelDistributedLearner",
                                         result.agrees ? "" : "; two runs of it differ, or are not finite"));
            return About(CheckTopic, result.agrees ? Note::Kind::Passed : Note::Kind::Failed,
                         boost::replace_all_copy(result.text, "\n  ", "; "));
        }
        catch (const RunFailed& failure)
        {
            if (failure.outcome.wasInterrupted)
                throw;
            if (failure.outcome.status == 0)
                return Stall(CheckTopic);
            return About(
                CheckTopic, Note::Kind::Failed,
                fmt::format("the program ended with status {}; its messages are above", failure.outcome.status));
        }
    }

    const Launch& m_launch;
    const CommitOptions& m_options;
    TemporaryFolder m_temporary;
    std::filesystem::path m_records = m_temporary / "records";
    FindingList m_findings;
    size_t m_steps = 0;        // The most that a run has made.
    bool m_isHopeless = false; // Whether the program hangs, or fails before any check.
    bool m_hasJoined = false;
    bool m_hasFoundCheckpoints = false;
    bool m_hidesCheckpoints = false;
};

// Returns the number of faults.
size_t PrintFindings(const std::vector<Note>& findings, const Words& skipped)
{
    size_t faults = 0;
    Words classes;
    for (const Note& note : findings)
    {
        const std::string name = note.topic == CheckTopic ? "check" : note.subject.substr(0, note.subject.find(" #"));
        const bool isFailure = note.kind == Note::Kind::Failed;
        const bool isSkipped = isFailure && !name.empty() && std::ranges::count(skipped, name) != 0;
        const char* verdict = isFailure ? "failed" : note.kind == Note::Kind::Passed ? "passed" : "unchecked";
        std::cout << fmt::format("{:9} {}{}{}: {}\n", isSkipped ? "skipped" : verdict, note.topic,
                                 note.subject.empty() ? "" : " ", note.subject,
                                 note.kind == Note::Kind::Waiting ? "the program did not use it again in a later run"
                                                                  : note.message);
        faults += isFailure && !isSkipped ? 1 : 0;
        classes.push_back(name);
    }
    for (const std::string& name : skipped)
        if (std::ranges::count(classes, name) == 0)
            WriteError(fmt::format("lockstep: warning: skip has '{}', which no finding is about{}\n", name,
                                   brainscript::DidYouMean(name, classes)));
    return faults;
}
} // namespace

int Commit(const Launch& launch, const CommitOptions& options)
{
    try
    {
        const size_t faults = PrintFindings(Vetter(launch, options).Run(), options.skipped);
        std::cout << (faults == 0
                          ? "lockstep commit passed\n"
                          : fmt::format("lockstep commit failed: {} fault{}\n", faults, faults == 1 ? "" : "s"));
        return faults == 0 ? 0 : 1;
    }
    catch (const RunFailed& interruption)
    {
        return interruption.outcome.status;
    }
}
} // namespace lockstep::tools
