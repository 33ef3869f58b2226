// The model and the checkpoint that an EpochSession saves after each epoch. They are numbered by how many epochs are
// done, so model 0 is the untrained one. Only rank 0 touches these files.
#pragma once

#include "Base/Files.h"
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

    /// The checkpoint of an epoch that a signal has interrupted.
    std::string Interrupted() const { return Base() + ".interrupted"; }

    /// Finds the last model of the latest run, and finishes that model's commit if a kill interrupted it. File times
    /// play no part, because copying a folder changes them.
    std::optional<size_t> Latest() const;

    /// Saves model 0, and makes Latest pass over the models of an earlier run.
    void Start(const CNTK::FunctionPtr& model) const;

    /// Commits the model together with its checkpoint, and removes the checkpoints that are not needed any more.
    void Save(size_t epochsDone, const CNTK::FunctionPtr& model, CNTK::Dictionary state) const;

    /// Removes the files of the epochs that were undone, and replaces the checkpoint of the model that training
    /// returned to.
    void SaveAfterRollback(size_t epochsDone, CNTK::Dictionary state) const;

    /// Saves the final model of a session that ends early, without a checkpoint.
    void SaveFinal(const CNTK::FunctionPtr& model) const;

    /// The tensors are deferred. The result is empty if the checkpoint is missing, or if CNTK wrote it.
    CNTK::Dictionary OpenCheckpoint(size_t epochsDone) const;

private:
    std::string Base() const { return OutputPathOf(m_options.modelPath); }
    /// While a run is replacing the models of an earlier one, this file holds the number of its last model.
    std::string Marker() const { return Base() + ".latest"; }
    void WriteMarker(size_t epochsDone) const;
    std::optional<size_t> Highest(size_t limit) const;
    void NoteSaved(size_t epochsDone) const;

    const CNTK::EpochSessionOptions& m_options;
};
} // namespace lockstep
