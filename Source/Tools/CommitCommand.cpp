// The command line of `lockstep commit`. A Python script does the work of interface=chat.
#include "Tools/Commit.h"
#include "Tools/Jobs.h"
#include "Tools/PythonScript.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <iostream>

namespace lockstep::tools
{
namespace
{
constexpr const char* CommitHelp = R"(Vet the parts of a program that you wrote, or have a language model write them
Usage: lockstep commit [interface=manual] [workers=2] -- PROGRAM ARGS
       lockstep commit [interface=manual] config=FILE [name=value ...]
       lockstep commit interface=chat endpoint=URL [model=NAME] [description=TEXT] [-- ARGS]

interface=manual checks the program's own functions, learners, minibatch sources and communicators, and then runs
`lockstep check`. Each run takes place in a scratch copy of the current folder. Keys, as key=value or --key value:
  config       a config of CNTK's, in place of a program
  workers      how many to try; the default is 2
  backend      auto, serial, gloo, nccl or mpi
  steps        how many training steps to look at; the default is 100
  tolerance    as for `lockstep check`
  timeout      seconds until a check or a step counts as hung; the defaults are 60 and 600
  skip         classes whose faults are meant, with commas between them; check stands for `lockstep check`

interface=chat has a model write a program into a new folder, asks before it runs, and then vets it. It also takes
workers, backend, steps and timeout. An API key is read from OPENAI_API_KEY, or from keyfile.
  endpoint     the URL of an OpenAI-compatible server, such as http://127.0.0.1:8080/v1; there is no default
  model        the model's name at that server
  keyfile      a file that holds the API key
  description  what to write; it is asked for if it is missing
  kind         learner, function or program; the default follows the description
  folder       the folder to make; the default is a new one that is named after the kind
  attempts     how often the model may try; the default is 4
  context      the tokens that the model's context holds; the default is 16384
  tokens       the most tokens of a reply; the default is a quarter of the context
)";

std::optional<Seconds> TimeoutOfCommit(const Keys& keys)
{
    const std::optional<double> seconds = keys.Number("timeout");
    if (seconds == 0.0)
        throw UsageError("timeout must be more than 0");
    return seconds ? std::optional(Seconds(*seconds)) : std::nullopt;
}

// Replaces this process with the script, so that the script can ask at the terminal. It gets the keys as options, and
// then the command that vets its program.
[[noreturn]] void Chat(const Keys& keys, const Words& chatKeys, const Words& sharedKeys)
{
    if (keys.Text("endpoint").value_or("").empty())
        throw UsageError("interface=chat needs the URL of an OpenAI-compatible server, and has no default: give one, "
                         "as in endpoint=http://127.0.0.1:8080/v1");
    keys.Choice("kind", {"learner", "function", "program"});
    keys.Count("attempts", 1, 20);
    keys.Count("context", 2048, 10000000);
    keys.Count("tokens", 1, 10000000);

    const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
    Words words =
        PythonCommand("commit_chat.py", {"--lockstep=" + self.string(),
                                         "--include=" + (self.parent_path() / LOCKSTEP_INCLUDE_FROM_PROGRAM).string(),
                                         "--docs=" + (self.parent_path() / LOCKSTEP_DOCS_FROM_PROGRAM).string()})
            .words;
    if (!std::filesystem::exists(words[1]))
        throw UsageError("interface=chat is not available, because Lockstep was built without it: build Lockstep with "
                         "-DLOCKSTEP_CHAT=ON");
    for (const std::string& key : chatKeys)
        if (const std::optional<std::string> value = keys.Text(key))
            words.push_back(fmt::format("--{}={}", key, *value));
    for (const std::string& key : sharedKeys)
        if (const std::optional<std::string> value = keys.Text(key))
            words.push_back(fmt::format("--vetting={}={}", key, *value));
    for (const std::string& argument : keys.Program())
        words.push_back("--argument=" + argument);

    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    execvp(arguments.front(), arguments.data());
    throw std::runtime_error(
        fmt::format("interface=chat needs Python 3, but '{}' cannot be run: {}. Put python3 on the "
                    "PATH, or name a Python in LOCKSTEP_PYTHON",
                    words.front(), std::strerror(errno)));
}
} // namespace

int CommitCommand(const Words& arguments)
{
    const Words sharedKeys{"workers", "backend", "steps", "timeout"};
    const Words chatKeys{"endpoint", "model",    "keyfile", "description", "kind",
                         "folder",   "attempts", "context", "tokens"};
    Words known{"interface", "config", "tolerance", "skip"};
    known.insert(known.end(), sharedKeys.begin(), sharedKeys.end());
    const Keys keys(WithConfigAsProgram(arguments, known));
    if (keys.WantsHelp())
    {
        std::cout << CommitHelp;
        return 0;
    }

    const bool isChat = keys.Choice("interface", {"manual", "chat"}) == "chat";
    for (const std::string& key : isChat ? Words{"tolerance", "skip"} : chatKeys)
        if (keys.Text(key))
            throw UsageError(fmt::format("{} needs interface={}", key, isChat ? "manual" : "chat"));
    if (isChat && keys.Program().size() > 1 && keys.Program()[1] == ConfigSubcommand)
        throw UsageError("config needs interface=manual");
    known.insert(known.end(), chatKeys.begin(), chatKeys.end());
    keys.AllowOnly(known);
    keys.Choice("backend", {"auto", "serial", "gloo", "nccl", "mpi"});
    keys.Count("workers", 1, MostWorkers);
    CommitOptions options{
        keys.Count("steps", 1, 1000000000).value_or(100), keys.Number("tolerance"), TimeoutOfCommit(keys), {}};
    if (isChat)
        Chat(keys, chatKeys, sharedKeys);

    if (const std::optional<std::string> skip = keys.Text("skip"))
        boost::split(options.skipped, *skip, boost::is_any_of(","));
    options.hasWorkerCount = keys.Text("workers").has_value();
    const Launch launch = LaunchFrom(keys, 2);
    return RunInReaper([&] { return Commit(launch, options); });
}
} // namespace lockstep::tools
