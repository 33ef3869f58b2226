#include "Checkpoints/CheckpointFiles.h"

#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Base/Worker.h"

#include <charconv>
#include <optional>

namespace lockstep
{
namespace fs = std::filesystem;

CheckpointFiles::CheckpointFiles(const fs::path& model)
    : m_model(model), m_state(model.string() + ".ckp"), m_newModel(model.string() + ".saving"),
      m_newState(m_state.string() + ".saving"), m_committedState(m_state.string() + ".committed")
{
    if (!model.has_filename() || fs::is_directory(m_model) || fs::is_directory(m_state))
        ThrowInvalidArgument("a checkpoint needs the name of a file, but '{}' or its .ckp is empty or a folder",
                             model.string());
}

bool CheckpointFiles::Exist() const
{
    return fs::exists(m_model) || (fs::exists(m_committedState) && fs::exists(m_newModel));
}

fs::file_time_type CheckpointFiles::WrittenAt() const
{
    return fs::last_write_time(fs::exists(m_committedState) && fs::exists(m_newModel) ? m_newModel : m_model);
}

// The folder is synced between the renames, so that a power failure cannot keep a later rename and lose an earlier one.
void CheckpointFiles::FinishCommit() const
{
    if (!fs::exists(m_committedState))
        return;
    SyncFolderOf(m_model);
    if (fs::exists(m_newModel))
        Rename(m_newModel, m_model);
    SyncFolderOf(m_model);
    Rename(m_committedState, m_state);
    SyncFolderOf(m_model);
}

void CheckpointFiles::Write(const CNTK::Dictionary& model, const CNTK::Dictionary& state) const
{
    FinishCommit();
    try
    {
        WriteDurably(m_newModel, [&](std::ostream& stream) { stream << model; });
        WriteDurably(m_newState, [&](std::ostream& stream) { stream << state; });
        SyncFolderOf(m_model);
        Rename(m_newState, m_committedState);
    }
    catch (...)
    {
        // Over a network, a rename that reports an error may still have happened.
        std::error_code unknown;
        if (!fs::exists(m_committedState, unknown) && !unknown)
            for (const fs::path& file : {m_newState, m_newModel})
                fs::remove(file, unknown);
        throw;
    }
    FinishCommit();
}

void CheckpointFiles::Read(CNTK::Dictionary& model, CNTK::Dictionary& state) const
{
    try
    {
        FinishCommit();
    }
    catch (const std::exception& error)
    {
        Log(CNTK::TraceLevel::Warning,
            fmt::format("reading an interrupted checkpoint where it lies: {}", error.what()));
    }
    const bool isUnfinished = fs::exists(m_committedState);
    model = CNTK::Dictionary::Load(ToWide((isUnfinished && fs::exists(m_newModel) ? m_newModel : m_model).string()));
    state = CNTK::Dictionary::Load(ToWide((isUnfinished ? m_committedState : m_state).string()));
}

fs::path LatestCheckpoint(const fs::path& name, bool prefersNewer)
{
    const CheckpointFiles plain(name);
    if (plain.Exist() && !prefersNewer)
        return name;
    const fs::path folder = name.has_parent_path() ? name.parent_path() : ".";
    if (!fs::exists(folder))
        return {};
    const std::string stem = name.filename();
    std::optional<size_t> highest;
    fs::path latest;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    {
        const std::string file = entry.path().filename();
        if (!file.starts_with(stem))
            continue;
        size_t number = 0;
        const auto [end, error] = std::from_chars(file.data() + stem.size(), file.data() + file.size(), number);
        const std::string_view suffix(end);
        if (error != std::errc() || (suffix != ".ckp" && suffix != ".ckp.committed") || number <= highest)
            continue;
        const fs::path candidate = folder / file.substr(0, file.size() - suffix.size());
        if (!CheckpointFiles(candidate).Exist())
            continue;
        highest = number;
        latest = candidate;
    }
    return plain.Exist() && (latest.empty() || CheckpointFiles(latest).WrittenAt() <= plain.WrittenAt()) ? name
                                                                                                         : latest;
}
} // namespace lockstep
