// A trainer's state in CNTK's dictionaries, and how the ranks save and restore it together.
#pragma once

#include "Lockstep/Trainer.h"
#include "Training/Replica.h"

namespace lockstep
{
/// The ranks that take part in a trainer's checkpoints.
ProcessGroup CheckpointGroup(const CNTK::Trainer& trainer);

void SaveCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const std::wstring& path,
                    const CNTK::Dictionary& external);

/// `accept` gets this rank's external state. If anything throws on any rank, the trainer stays as it was on all.
void RestoreCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const std::wstring& path,
                       const std::function<void(const CNTK::Dictionary&)>& accept);
} // namespace lockstep
