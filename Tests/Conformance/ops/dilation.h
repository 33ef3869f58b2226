// CNTK dilates only on a GPU. To record on a CPU, define PROBE_RECORDING: the same convolution is then
// written as an ordinary one whose kernel has zeros between the taps.
#pragma once

#include "probe.h"

namespace probe
{
inline FunctionPtr Dilated(Variable kernel, const Variable& image, const NDShape& strides, bool padded,
                           NDShape dilation)
{
#ifdef PROBE_RECORDING
    for (size_t axis = 0; axis < 2; ++axis)
    {
        NDShape gap = kernel.Shape();
        gap[axis] = dilation[axis] - 1;
        std::vector<Variable> parts;
        for (int tap = 0; tap < int(kernel.Shape()[axis]); ++tap)
        {
            if (tap > 0 && gap[axis] > 0)
                parts.push_back(Const(gap, Numbers(gap.TotalSize())));
            parts.push_back(Slice(kernel, {Axis(int(axis))}, {tap}, {tap + 1}));
        }
        kernel = Splice(parts, Axis(int(axis)));
    }
    dilation = {1};
#endif
    return Convolution(kernel, image, strides, {true}, {padded, padded, false}, dilation);
}
} // namespace probe
