// The two files of a checkpoint, which are replaced together.
#pragma once

#include "Checkpoints/Ownership.h"
#include "Serialization/DictionaryFormat.h"

#include <filesystem>

namespace lockstep
{
/// Both new files are written and synced under other names. One rename of the state file commits them, and then they
/// move into place. Whoever finds a committed state file finishes those moves. The files are sealed with the same id.
class CheckpointFiles
{
public:
    explicit CheckpointFiles(const std::filesystem::path& model);

    const std::filesystem::path& ModelPath() const { return m_model; }
    bool Exist() const;
    std::filesystem::file_time_type WrittenAt() const;

    /// Until the result is destroyed, another worker can replace the files only if it has restored them.
    HeldLock Write(const Dictionary& model, const Dictionary& state) const;

    struct Opened
    {
        OpenedDictionary model;
        OpenedDictionary state;
    };

    /// Throws if a file is damaged, or if the two are of different saves.
    Opened Open() const;

    /// Works like Open for the state file alone. It reads only the seal of the model, which may be in any format.
    OpenedDictionary OpenState() const;

    /// These two check nothing, and change nothing.
    Dictionary PeekModel() const { return OpenStored(CurrentModel(), false).content; }
    OpenedDictionary PeekState() const { return OpenStored(CurrentState(), false); }

    /// Moves the files into place if a kill interrupted Write after the commit. Open and Write do so by themselves.
    void FinishCommit() const;

    void Remove() const;

private:
    std::filesystem::path CurrentModel() const;
    std::filesystem::path CurrentState() const;
    void MoveIntoPlace() const;
    HeldLock PrepareToRead() const;
    void RequireSameSave(const Seal& model, const Seal& state) const;

    std::filesystem::path m_model;
    std::filesystem::path m_state;
    std::filesystem::path m_newModel;
    std::filesystem::path m_newState;
    std::filesystem::path m_committedState;
};
} // namespace lockstep
