// A trainer's state in CNTK's dictionaries, and how the ranks save and restore it together. Tensors move in small
// pieces between the files and their places in memory, so no rank holds a second copy of the weights or of the state.
#pragma once

#include "Distributed/DeferredCollectives.h"
#include "Lockstep/Trainer.h"
#include "Training/Replica.h"

namespace lockstep
{
/// All ranks of `group` call it together, and rank 0 writes the files. The group is the replica's CheckpointGroup or,
/// for trainers that are not distributed, any ranks whose trainers have equal weights. `external` is this rank's state
/// outside the trainer. Rank 0's `extensions` become entries of the state file.
void SaveCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const ProcessGroup& group, const std::wstring& path,
                    const CNTK::Dictionary& external, const CNTK::Dictionary& extensions = {});

/// What a checkpoint holds besides the trainer.
struct ExternalStates
{
    const CNTK::Dictionary& own;        ///< This rank's external state, or rank 0's if this rank is new.
    const CNTK::Dictionary& ofRankZero; ///< Rank 0's external state.
    const CNTK::Dictionary& extensions; ///< Their tensors are deferred, and are delivered if the restore succeeds.
};

/// If `accept` or anything else throws on any rank, the trainer stays as it was on all. The exception is a file that
/// passes its checksum but cannot be read a second time, and the error then says so.
void RestoreCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const ProcessGroup& group,
                       const std::wstring& path, const std::function<void(const ExternalStates&)>& accept);

/// Calls DeferredBroadcast::Load for those tensors of a saved model that are needed to build its graph.
void LoadAllButWeights(CNTK::Dictionary& model);

/// Calls DeferredBroadcast::Load for the saved state of each learner that cannot restore deferred tensors.
void LoadForLearners(CNTK::DictionaryValue& states, const std::vector<CNTK::LearnerPtr>& learners);
} // namespace lockstep
