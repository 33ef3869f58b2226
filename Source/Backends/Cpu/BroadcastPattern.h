// Describes how the elements of a small tensor repeat when it is broadcast to a larger one, called the space. The space
// is divided into runs. A run is either consecutive elements of the small tensor or one element repeated.
#pragma once

#include "Base/Arithmetic.h"
#include "IR/Type.h"

namespace lockstep::cpu
{
class BroadcastPattern
{
public:
    BroadcastPattern(const ir::Type& small, const ir::Type& space)
    {
        const ir::Dims dims = ir::PaddedToRank(small.dims, space.dims.size());
        size_t stride = 1;
        for (size_t axis = dims.size(); axis-- > 0; stride *= dims[axis])
            if (space.dims[axis] != 1)
                AddOuterAxis(space.dims[axis], dims[axis] == 1 ? 0 : stride);
        if (space.HasRows() || m_axes.empty())
            AddOuterAxis(1, small.layout == space.layout ? stride : 0);

        for (size_t axis = 0; axis + 1 < m_axes.size(); ++axis)
            m_block *= m_axes[axis].extent;
        m_axes.back().extent = SIZE_MAX; // The row count is unknown here, and nothing depends on it.
    }

    /// Whether a run is one element repeated, rather than consecutive elements.
    bool RunsRepeat() const { return m_axes.front().stride == 0; }

    /// Whether the whole space is one run: either nothing is broadcast, or the small tensor has a single element.
    bool IsOneRun() const { return m_axes.size() == 1; }

    /// The space is a series of blocks of Block() elements. If BlocksRepeat(), all blocks map to the same elements of
    /// the small tensor. Otherwise no two blocks have an element in common.
    size_t Block() const { return m_block; }
    bool BlocksRepeat() const { return m_axes.back().stride == 0; }

    /// Whether the space is the whole small tensor repeated, as with per-channel values and a channels-last image.
    bool Cycles() const { return m_axes.size() == 2 && !RunsRepeat(); }

    /// The index in the small tensor for `index` in the space.
    size_t Source(size_t index) const
    {
        size_t source = 0;
        for (size_t axis = 0; axis + 1 < m_axes.size(); index /= m_axes[axis++].extent)
            source += index % m_axes[axis].extent * m_axes[axis].stride;
        return source + index * m_axes.back().stride;
    }

    /// The number of elements from `index` to the end of its run.
    size_t RunLength(size_t index) const { return m_axes.front().extent - index % m_axes.front().extent; }

    /// Calls `visit(offset in the range, index in the small tensor, length)` for each run.
    void ForEachRun(Range range, const auto& visit) const
    {
        // A division costs more than a short run does, so the loop divides only when it moves to another block of runs.
        size_t length = RunLength(range.begin);
        size_t source = Source(range.begin);
        size_t runsLeft = m_axes.size() == 1 ? 0 : m_axes[1].extent - range.begin / m_axes[0].extent % m_axes[1].extent;
        for (size_t index = range.begin;; length = m_axes[0].extent)
        {
            visit(index - range.begin, source, std::min(length, range.end - index));
            if (length >= range.end - index)
                return;
            index += length;
            source += m_axes[1].stride - (m_axes[0].extent - length) * m_axes[0].stride;
            if (--runsLeft != 0)
                continue;
            runsLeft = m_axes[1].extent;
            source = Source(index);
        }
    }

private:
    struct Axis
    {
        size_t extent;
        size_t stride;
    };

    void AddOuterAxis(size_t extent, size_t stride)
    {
        if (!m_axes.empty() && (m_axes.back().stride == 0) == (stride == 0))
            m_axes.back().extent *= extent;
        else
            m_axes.push_back({extent, stride});
    }

    std::vector<Axis> m_axes; // The fastest axis is first. Broadcast and non-broadcast axes alternate.
    size_t m_block = 1;
};
} // namespace lockstep::cpu
