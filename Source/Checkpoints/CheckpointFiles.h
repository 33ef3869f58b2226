// The two files of a checkpoint, replaced together.
#pragma once

#include "Lockstep/Dictionary.h"

#include <filesystem>

namespace lockstep
{
/// Both new files are written and synced under other names. One rename of the state file commits them, and then they
/// move into place. Whoever finds a committed state file finishes those moves.
class CheckpointFiles
{
public:
    explicit CheckpointFiles(const std::filesystem::path& model);

    bool Exist() const;
    std::filesystem::file_time_type WrittenAt() const;
    void Write(const CNTK::Dictionary& model, const CNTK::Dictionary& state) const;
    void Read(CNTK::Dictionary& model, CNTK::Dictionary& state) const;

    /// Moves the files into place if a kill interrupted Write after the commit. Read and Write call it first.
    void FinishCommit() const;

private:
    std::filesystem::path m_model;
    std::filesystem::path m_state;
    std::filesystem::path m_newModel;
    std::filesystem::path m_newState;
    std::filesystem::path m_committedState;
};

/// Returns `name` if that checkpoint exists, or else `name` with the highest number appended that does exist. The
/// result is empty if there is no checkpoint. With `prefersNewer`, the numbered checkpoint also wins if it was written
/// later, as when a finished run is extended.
std::filesystem::path LatestCheckpoint(const std::filesystem::path& name, bool prefersNewer);
} // namespace lockstep
