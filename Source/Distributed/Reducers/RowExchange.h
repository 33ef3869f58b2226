// Sums a table's gradient over the ranks by giving every rank the rows that the others have used.
#pragma once

#include "Distributed/Communicators/Communicator.h"
#include "Gradients/RowGradient.h"

#include <optional>

namespace lockstep
{
class RowExchange
{
public:
    /// `own` is null if this rank's gradient is dense. Returns false on all ranks, and changes nothing, if any rank's
    /// is, or if a sum of all `tableSize` elements would send less.
    bool TryToSum(RowGradient* own, size_t tableSize, bool compresses, const ProcessGroup& group,
                  const DeviceDescriptor& device, const WaitContext& wait);

private:
    struct Offer
    {
        size_t count; ///< SIZE_MAX for a dense gradient.
        size_t width;
    };

    std::vector<Offer> m_offers;
    std::optional<Workspace> m_compressed;
};
} // namespace lockstep
