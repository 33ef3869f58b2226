// The model and the checkpoint that an EpochSession saves after each epoch. They are numbered by how many epochs are
// done, so model 0 is the untrained one. Only rank 0 touches these files.
#pragma once

#include "Lockstep/EpochSession.h"

#include <optional>

namespace lockstep
{
class EpochFiles
{
public:
    explicit EpochFiles(const CNTK::EpochSessionOptions& options) : m_options(options) {}

    std::string Model(size_t epochsDone) const;
    std::string Checkpoint(size_t epochsDone) const { return Model(epochsDone) + ".ckp"; }

    /// Finds the last model that is not older than the one before it, as CNTK does, and finishes that model's commit if
    /// a kill interrupted it.
    std::optional<size_t> Latest() const;

    /// Commits the model together with its checkpoint, and removes the checkpoints that are not needed any more.
    void Save(size_t epochsDone, const CNTK::FunctionPtr& model, CNTK::Dictionary state) const;

    /// Removes the files of the epochs that were undone, and replaces the checkpoint of the model that training
    /// returned to.
    void SaveAfterRollback(size_t epochsDone, CNTK::Dictionary state) const;

    /// The result is empty if the checkpoint is missing, or if CNTK wrote it.
    CNTK::Dictionary LoadCheckpoint(size_t epochsDone) const;

private:
    const CNTK::EpochSessionOptions& m_options;
};
} // namespace lockstep
