#include "Checkpoints/CheckpointFiles.h"

#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Worker.h"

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

fs::path CheckpointFiles::CurrentModel() const
{
    return fs::exists(m_committedState) && fs::exists(m_newModel) ? m_newModel : m_model;
}

fs::path CheckpointFiles::CurrentState() const
{
    return fs::exists(m_committedState) ? m_committedState : m_state;
}

bool CheckpointFiles::Exist() const
{
    return fs::exists(CurrentModel());
}

fs::file_time_type CheckpointFiles::WrittenAt() const
{
    return fs::last_write_time(CurrentModel());
}

// The folder is synced between the renames, so that a power failure cannot keep a later rename and lose an earlier one.
void CheckpointFiles::MoveIntoPlace() const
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

void CheckpointFiles::FinishCommit() const
{
    if (!fs::exists(m_committedState))
        return;
    const HeldLock lock = LockCheckpoint(m_model, true);
    MoveIntoPlace();
}

HeldLock CheckpointFiles::Write(const Dictionary& model, const Dictionary& state) const
{
    const HeldLock lock = LockCheckpoint(m_model, true);
    MoveIntoPlace();
    try
    {
        Seal seal;
        WriteDurably(m_newModel, [&](std::ostream& stream) { seal = WriteSealed(stream, model, std::nullopt); });
        WriteDurably(m_newState, [&](std::ostream& stream) { seal = WriteSealed(stream, state, seal.id); });
        if (const Seal old = SealOf(m_state); IsClaimedByAnother(m_state, old.checksum) && old != seal)
            ThrowNameInUse(m_model);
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
    MoveIntoPlace();
    return ClaimStateFile(m_state);
}

HeldLock CheckpointFiles::PrepareToRead() const
{
    HeldLock lock = LockCheckpoint(m_model, false);
    try
    {
        MoveIntoPlace();
    }
    catch (const std::exception& error)
    {
        Log(CNTK::TraceLevel::Warning,
            fmt::format("reading an interrupted checkpoint where it lies: {}", error.what()));
    }
    return lock;
}

// Neither of the files that CNTK or an earlier version of Lockstep saved has an id.
void CheckpointFiles::RequireSameSave(const Seal& model, const Seal& state) const
{
    if (model.id != state.id)
        ThrowRuntimeError("'{}' and '{}' are of different saves: use the two files that were saved together. To go on "
                          "with other weights, restore a whole checkpoint and then call Function::Restore",
                          m_model.string(), m_state.string());
}

CheckpointFiles::Opened CheckpointFiles::Open() const
{
    const HeldLock lock = PrepareToRead();
    Opened opened{OpenStored(CurrentModel()), OpenStored(CurrentState())};
    RequireSameSave(opened.model.seal, opened.state.seal);
    return opened;
}

OpenedDictionary CheckpointFiles::OpenState() const
{
    const HeldLock lock = PrepareToRead();
    OpenedDictionary state = OpenStored(CurrentState());
    RequireSameSave(SealOf(CurrentModel()), state.seal);
    return state;
}

void CheckpointFiles::Remove() const
{
    for (const fs::path& file : {m_newModel, m_model, m_committedState, m_newState, m_state})
        fs::remove(file);
}
} // namespace lockstep
