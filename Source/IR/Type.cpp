#include "IR/Type.h"

#include "Base/Errors.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace lockstep::ir
{
bool BroadcastsTo(const Type& from, const Type& to)
{
    return from.element == to.element && (!from.HasRows() || from.layout == to.layout) &&
           from.dims.size() <= to.dims.size() &&
           std::equal(from.dims.rbegin(), from.dims.rend(), to.dims.rbegin(),
                      [](size_t a, size_t b) { return a == b || a == 1; });
}

size_t CommonLayout(const Type& a, const Type& b)
{
    if (a.element != b.element || (a.HasRows() && b.HasRows() && a.layout != b.layout))
        ThrowLogicError("IR: operands differ in element type or layout");
    return a.HasRows() ? a.layout : b.layout;
}

Type CommonType(const Type& a, const Type& b)
{
    const size_t rank = std::max(a.dims.size(), b.dims.size());
    Type common{a.element, PaddedToRank(a.dims, rank), CommonLayout(a, b)};
    const Dims other = PaddedToRank(b.dims, rank);
    for (size_t axis = 0; axis < rank; ++axis)
        if (common.dims[axis] == 1)
            common.dims[axis] = other[axis];
    if (!BroadcastsTo(b, common))
        ThrowLogicError("IR: [{}] and [{}] do not broadcast", fmt::join(a.dims, ", "), fmt::join(b.dims, ", "));
    return common;
}

Dims PaddedToRank(const Dims& dims, size_t rank)
{
    Dims padded(rank, 1);
    std::copy(dims.rbegin(), dims.rend(), padded.rbegin());
    return padded;
}
} // namespace lockstep::ir
