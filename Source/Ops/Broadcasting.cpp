#include "Ops/Broadcasting.h"

#include <fmt/core.h>

#include <algorithm>

namespace lockstep
{
NDShape BroadcastShape(const OpUse& use)
{
    NDShape left = use.Shape(0);
    NDShape right = use.Shape(1);
    NDShape result = left.Rank() > right.Rank() ? left : right;
    for (size_t axis = 0; axis < std::min(left.Rank(), right.Rank()); ++axis)
    {
        if (left[axis] == NDShape::InferredDimension)
            left[axis] = right[axis];
        if (right[axis] == NDShape::InferredDimension)
            right[axis] = left[axis];
        if (left[axis] != right[axis] && left[axis] != 1 && right[axis] != 1)
            use.Refuse(fmt::format("axis {} has the sizes {} and {}, which must be equal unless one is 1", axis,
                                   left[axis], right[axis]));
        result[axis] = std::max(left[axis], right[axis]);
    }
    use.Infer(0, left);
    use.Infer(1, right);
    return result;
}
} // namespace lockstep
