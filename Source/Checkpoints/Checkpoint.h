// A trainer's state in CNTK's dictionaries, and how the ranks save and restore it together.
#pragma once

#include "Lockstep/Trainer.h"
#include "Training/Replica.h"

namespace lockstep
{
/// All ranks call it together, and rank 0 writes the files. `external` is this rank's state outside the trainer.
void SaveCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const std::wstring& path,
                    const CNTK::Dictionary& external);

/// `accept` gets this rank's external state. If anything throws on any rank, the trainer stays as it was on all.
void RestoreCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const std::wstring& path,
                       const std::function<void(const CNTK::Dictionary&)>& accept);
} // namespace lockstep
