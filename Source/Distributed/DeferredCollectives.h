// Moves the tensors of dictionaries between the ranks in small pieces. See Tensor/DeferredElements.h. All ranks of the
// group must make the same calls together.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Lockstep/Dictionary.h"

#include <functional>

namespace lockstep
{
/// Returns every rank's dictionary, in rank order. The tensors stay where they are, and rank 0 can read them inside
/// ReadOnRankZero.
std::vector<CNTK::Dictionary> AllGatherDeferred(const ProcessGroup& group, CNTK::Dictionary own, const char* activity);

/// Runs `work` on rank 0, which may read any tensor of `dictionary` while the other ranks supply the pieces that they
/// hold. Every rank's dictionary must have the same collective tensors. If `work` throws, this throws on every rank.
void ReadOnRankZero(const ProcessGroup& group, const CNTK::Dictionary& dictionary, const char* activity,
                    const std::function<void()>& work);

/// A dictionary of rank 0 with deferred tensors, of which every rank gets only the elements that it asks for.
class DeferredBroadcast
{
public:
    /// `content` is ignored on the other ranks.
    DeferredBroadcast(ProcessGroup group, CNTK::Dictionary content, const char* activity);

    CNTK::Dictionary& Content() { return m_content; }

    /// Replaces the deferred tensors in a part of Content(), or in a copy of one, with ordinary ones. Their elements
    /// arrive with the next Deliver. It does not communicate.
    static void Load(CNTK::DictionaryValue& value);

    /// Passes each tensor to the receivers that have been registered for it on any rank, and then forgets those.
    void Deliver();

private:
    ProcessGroup m_group;
    const char* m_activity;
    CNTK::Dictionary m_content;
    std::vector<std::shared_ptr<const NDArrayView>> m_tensors;
};
} // namespace lockstep
