// Adapts convolutions and poolings to cuDNN's limits.
#pragma once

#include "Backends/Gpu/GpuBackend.h"

#include <algorithm>
#include <climits>

namespace lockstep::gpu
{
/// Whether equal padding on both sides, which is all that cuDNN supports, gives the axis its output size.
inline bool IsSymmetric(const ir::WindowAxis& axis)
{
    const ptrdiff_t unused = axis.padding - axis.PaddingAfter();
    return axis.padding >= 0 && unused >= 0 && unused < static_cast<ptrdiff_t>(axis.stride);
}

/// Prepends axes of size 1 until the window has at least `rank` axes.
inline ir::Window WithAtLeast(size_t rank, ir::Window window)
{
    while (window.axes.size() < rank)
        window.axes.insert(window.axes.begin(), ir::WindowAxis());
    return window;
}

/// Runs a convolution or pooling on any number of rows, split into calls that stay within cuDNN's limits on rows and
/// elements.
class WindowCalls
{
public:
    /// `rowSizes` has the elements per row of the two operands and the result. It is 0 for a tensor that has no rows.
    WindowCalls(const GpuBackend& backend, WindowCall call, std::array<size_t, 3> rowSizes)
        : m_backend(backend), m_call(std::move(call)), m_rowSizes(rowSizes),
          m_mostRows(std::clamp<size_t>(INT_MAX / std::max<size_t>(1, std::ranges::max(rowSizes)), 1, RowLimit))
    {
    }

    size_t WorkspaceBytes(size_t rows)
    {
        const size_t first = PassFor(std::min(rows, m_mostRows)).WorkspaceBytes();
        return std::max(first, PassFor((rows - 1) % m_mostRows + 1).WorkspaceBytes());
    }

    void Run(size_t rows, const std::array<void*, 3>& tensors, void* workspace)
    {
        for (size_t row = 0; row < rows; row += m_mostRows)
        {
            const auto at = [&](size_t i) {
                return static_cast<std::byte*>(tensors[i]) + row * m_rowSizes[i] * m_call.ElementBytes();
            };
            PassFor(std::min(rows - row, m_mostRows))
                .Run(at(0), at(1), at(2), workspace, row > 0 && m_rowSizes[2] == 0);
        }
    }

private:
    // cuDNN's pooling refuses 65,536 rows. The limit is a multiple of 64, so that later calls get aligned addresses.
    static constexpr size_t RowLimit = 65472;

    WindowPass& PassFor(size_t rows)
    {
        std::unique_ptr<WindowPass>& pass = m_passes[m_call.rows = rows];
        if (!pass)
            pass = m_backend.Compute().Prepare(m_call);
        return *pass;
    }

    const GpuBackend& m_backend;
    WindowCall m_call;
    std::array<size_t, 3> m_rowSizes;
    size_t m_mostRows;
    std::map<size_t, std::unique_ptr<WindowPass>> m_passes;
};
} // namespace lockstep::gpu
