// Sums a table's gradient over the ranks by giving every rank the rows that the others have used.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Gradients/RowGradient.h"

#include <optional>

namespace lockstep
{
class RowExchange
{
public:
    /// Replaces `own` with the rows of all ranks. `own` is null if this rank's gradient is dense. If any rank's
    /// gradient is dense, or an all-reduce of `tableSize` elements would send less, this changes nothing and returns
    /// false on all ranks.
    bool TryToSum(RowGradient* own, size_t tableSize, bool compresses, const ProcessGroup& group,
                  const DeviceDescriptor& device, const WaitContext& wait);

private:
    struct ListSize
    {
        size_t count; ///< SIZE_MAX for a dense gradient.
        size_t width;
    };

    std::vector<ListSize> m_sizes;
    std::optional<Workspace> m_compressed;
};
} // namespace lockstep
