// Products of a few rows with one matrix, over and over, as in a recurrence. BLAS would pack the matrix for each of
// them, which takes as long as the arithmetic, and neither OpenBLAS nor oneDNN 2 lets a caller keep the packed form.
#pragma once

#include "Backends/Gemm.h"

namespace lockstep::cpu
{
/// The packed form is panels of `width` columns, each of them k rows.
template <typename T>
struct PanelLoops
{
    size_t width;

    /// Writes `columns` columns of C, which are at most a panel's.
    void (*multiply)(const Gemm& gemm, const T* a, const T* panel, T* c, size_t columns);
};

template <typename T>
const PanelLoops<T>& FastestPanelLoops();
} // namespace lockstep::cpu
