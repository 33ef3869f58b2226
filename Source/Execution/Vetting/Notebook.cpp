#include "Execution/Vetting/Notebook.h"

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Launch.h"
#include "Base/Worker.h"

#include <boost/algorithm/string/erase.hpp>
#include <boost/core/demangle.hpp>
#include <dlfcn.h>

#include <fstream>
#include <map>

namespace lockstep::vetting
{
namespace
{
thread_local bool IsInsideCheck = false; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

// Serial workers share a process, so the counts are kept by rank.
struct Notebook
{
    std::filesystem::path folder = TextSetting(FolderVariable, "");
    Run run = static_cast<Run>(NumberSetting(RunVariable).value_or(0));
    size_t mostSteps = static_cast<size_t>(NumberSetting(StepsVariable).value_or(1));
    Launch launch = CurrentLaunch();

    std::mutex mutex;
    std::map<size_t, size_t> steps;
    std::map<std::pair<size_t, std::string>, size_t> subjects;
};

Notebook& TheNotebook()
{
    static Notebook notebook;
    return notebook;
}

std::filesystem::path PathOfRecord(const std::string& name)
{
    return TheNotebook().folder / fmt::format("{:x}", MixBytes(0, name));
}

std::string WithoutControls(std::string text)
{
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
    return text;
}
} // namespace

Run CurrentRun()
{
    return TheNotebook().run;
}

size_t OwnRank()
{
    const Launch& launch = TheNotebook().launch;
    return launch.count > 1 && launch.rank ? *launch.rank : CurrentWorker().rank.load();
}

size_t LaunchedWorkers()
{
    return TheNotebook().launch.count;
}

bool MakesNoSteps()
{
    return exists(TheNotebook().folder / NoStepsFile);
}

size_t StepsSoFar()
{
    const std::scoped_lock lock(TheNotebook().mutex);
    return TheNotebook().steps[OwnRank()];
}

void CountStep()
{
    {
        const std::scoped_lock lock(TheNotebook().mutex);
        ++TheNotebook().steps[OwnRank()];
    }
    WriteNote(Note::Kind::Step, {}, {});
}

bool MayCheck()
{
    return !IsInsideCheck && StepsSoFar() < TheNotebook().mostSteps;
}

// A note is appended in one write, so the notes of several workers do not mix.
void WriteNote(Note::Kind kind, const std::string& topic, const std::string& subject, const std::string& message)
{
    std::ostringstream line;
    line.imbue(std::locale::classic());
    line << Note{kind, OwnRank(), StepsSoFar(), topic, WithoutControls(subject), WithoutControls(message)};
    if (!(std::ofstream(TheNotebook().folder / NotesFile, std::ios::app) << line.str() << std::flush))
        ThrowRuntimeError("cannot write the notes of `lockstep commit` in '{}'", TheNotebook().folder.string());
}

void RunCheck(const std::string& topic, const std::string& subject,
              const std::function<std::optional<Finding>()>& check)
{
    WriteNote(Note::Kind::Begun, topic, subject);
    bool isWaiting = false;
    IsInsideCheck = true;
    const Finding finding = Guarded([&] {
        const std::optional<Finding> result = check();
        isWaiting = !result;
        return result.value_or(Finding());
    });
    IsInsideCheck = false;
    using enum Note::Kind;
    const Note::Kind ended = finding ? Passed : finding.verdict == Verdict::Failed ? Failed : Unchecked;
    WriteNote(isWaiting ? Waiting : ended, topic, subject, finding.message);
}

std::optional<std::string> UserClassOf(const std::type_info& type)
{
    Dl_info ofType{};
    Dl_info ofLibrary{};
    dladdr(&type, &ofType);
    dladdr(&typeid(Notebook), &ofLibrary);
    if (ofType.dli_fbase == ofLibrary.dli_fbase)
        return std::nullopt;
    return boost::erase_all_copy(boost::core::demangle(type.name()), "(anonymous namespace)::");
}

std::string NextSubject(const std::string& name)
{
    const std::scoped_lock lock(TheNotebook().mutex);
    const size_t number = ++TheNotebook().subjects[{OwnRank(), name}];
    return number == 1 ? name : fmt::format("{} #{}", name, number);
}

void SaveRecord(const std::string& name, const Dictionary& record)
{
    ReplaceFile(PathOfRecord(name), [&](std::ostream& file) { file << record; });
}

std::optional<Dictionary> LoadRecord(const std::string& name)
{
    std::ifstream file(PathOfRecord(name), std::ios::binary);
    if (!file)
        return std::nullopt;
    Dictionary record;
    file >> record;
    return record;
}
} // namespace lockstep::vetting
