// How `lockstep commit` and the library talk. The tool runs a program several times, and names a folder in which
// the runs leave records for each other. Every worker appends its notes to one file there, which the tool reads along.
#pragma once

#include <istream>
#include <ostream>
#include <string>

namespace lockstep::vetting
{
constexpr const char* FolderVariable = "LOCKSTEP_VET";
constexpr const char* RunVariable = "LOCKSTEP_VET_RUN";
constexpr const char* StepsVariable = "LOCKSTEP_VET_STEPS";
constexpr const char* NotesFile = "notes";

/// The tool makes this file if the program makes no step. The library then meets a learner when one of its parameters
/// gets a new value, which is usually inside its Update. That is a last resort, since Update may not be reentrant.
constexpr const char* NoStepsFile = "no-steps";

enum class Run : unsigned char
{
    First,   ///< One worker checks the functions, and records the learners and sources.
    Workers, ///< Several workers check the communicators, and record their shares of the sources.
    Resume,  ///< One worker resumes the learners and sources from the records, and compares the shares.
};

struct Note
{
    /// The last four are ordered, so that the greatest of an object's notes is its finding.
    enum class Kind : unsigned char
    {
        Step,    ///< The rank has finished a training step.
        Begun,   ///< A check has begun. If the program crashes or hangs before the rank's next note, the check fails.
        Waiting, ///< A later run must finish the check.
        Unchecked,
        Passed,
        Failed,
    };

    Kind kind = Kind::Step;
    size_t rank = 0;
    size_t steps = 0;      ///< How many the rank has finished.
    std::string topic{};   ///< One of those below.
    std::string subject{}; ///< The object's class, followed by " #2" and so on if the program has several.
    std::string message{};
};

constexpr const char* FunctionTopic = "function";
constexpr const char* LearnerTopic = "learner";
constexpr const char* SharesTopic = "shares of source";
constexpr const char* RestoreTopic = "restore of source";
constexpr const char* CommunicatorTopic = "communicator";

/// A note is one line, so its texts must have neither tabs nor line breaks.
inline std::ostream& operator<<(std::ostream& line, const Note& note)
{
    return line << static_cast<int>(note.kind) << ' ' << note.rank << ' ' << note.steps << '\t' << note.topic << '\t'
                << note.subject << '\t' << note.message << "\t\n";
}

inline std::istream& operator>>(std::istream& line, Note& note)
{
    int kind = 0;
    (line >> kind >> note.rank >> note.steps).ignore();
    note.kind = static_cast<Note::Kind>(kind);
    for (std::string* text : {&note.topic, &note.subject, &note.message})
        std::getline(line, *text, '\t');
    return line;
}
} // namespace lockstep::vetting
