// Highway includes this file once for each instruction set.
#include "Backends/Cpu/PackedProduct.h"

#include "Base/Arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/PackedProduct.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
constexpr size_t PanelWidth = 2 * hn::MaxLanes(hn::ScalableTag<T>());

// With two vectors for each, these fill the 16 registers of AVX2.
constexpr size_t MostRows = 6;

// The sums are separate variables because some instruction sets cannot put vectors into an array.
#define LOCKSTEP_EACH_ROW(X) X(0) X(1) X(2) X(3) X(4) X(5)

template <typename T, size_t Rows>
void MultiplyRows(const T* a, size_t leadingA, const T* panel, size_t depth, T* c, size_t leadingC)
{
    const hn::ScalableTag<T> tag;
    constexpr size_t lanes = PanelWidth<T> / 2;
    constexpr size_t lookAhead = 1024 / sizeof(T);
#define LOCKSTEP_DECLARE(row) [[maybe_unused]] auto low##row = hn::Zero(tag), high##row = hn::Zero(tag);
#define LOCKSTEP_ADD(row)                                                                                              \
    if constexpr ((row) < Rows)                                                                                        \
    {                                                                                                                  \
        const auto factor = hn::Set(tag, a[(row) * leadingA + i]);                                                     \
        low##row = hn::MulAdd(factor, low, low##row);                                                                  \
        high##row = hn::MulAdd(factor, high, high##row);                                                               \
    }
#define LOCKSTEP_STORE(row)                                                                                            \
    if constexpr ((row) < Rows)                                                                                        \
    {                                                                                                                  \
        hn::StoreU(low##row, tag, c + (row) * leadingC);                                                               \
        hn::StoreU(high##row, tag, c + (row) * leadingC + lanes);                                                      \
    }
    LOCKSTEP_EACH_ROW(LOCKSTEP_DECLARE)
#pragma GCC unroll 4
    for (size_t i = 0; i < depth; ++i, panel += 2 * lanes)
    {
        hwy::Prefetch(panel + lookAhead);
        const auto low = hn::LoadU(tag, panel);
        const auto high = hn::LoadU(tag, panel + lanes);
        LOCKSTEP_EACH_ROW(LOCKSTEP_ADD)
    }
    LOCKSTEP_EACH_ROW(LOCKSTEP_STORE)
#undef LOCKSTEP_DECLARE
#undef LOCKSTEP_ADD
#undef LOCKSTEP_STORE
}
#undef LOCKSTEP_EACH_ROW

// An element's sum is the same whichever rows it is computed with.
template <typename T>
void MultiplyPanel(const Gemm& gemm, const T* a, const T* panel, T* c, size_t columns)
{
    static constexpr std::array byRows{MultiplyRows<T, 1>, MultiplyRows<T, 2>, MultiplyRows<T, 3>,
                                       MultiplyRows<T, 4>, MultiplyRows<T, 5>, MultiplyRows<T, MostRows>};
    for (size_t row = 0, parts = CeilDivide(gemm.m, MostRows); parts != 0; --parts)
    {
        const size_t rows = CeilDivide(gemm.m - row, parts); // Even parts, since few rows leave the units idle.
        const T* ownA = a + row * gemm.leadingA;
        T* ownC = c + row * gemm.leadingC;
        row += rows;
        if (columns == PanelWidth<T>)
        {
            byRows[rows - 1](ownA, gemm.leadingA, panel, gemm.k, ownC, gemm.leadingC);
            continue;
        }
        std::array<T, MostRows * PanelWidth<T>> whole{};
        byRows[rows - 1](ownA, gemm.leadingA, panel, gemm.k, whole.data(), PanelWidth<T>);
        for (size_t i = 0; i < rows; ++i)
            std::copy_n(&whole[i * PanelWidth<T>], columns, ownC + i * gemm.leadingC);
    }
}

template <typename T>
constexpr PanelLoops<T> Panels{PanelWidth<T>, MultiplyPanel<T>};

const PanelLoops<float>* FloatPanels()
{
    return &Panels<float>;
}

const PanelLoops<double>* DoublePanels()
{
    return &Panels<double>;
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
HWY_EXPORT(FloatPanels);
HWY_EXPORT(DoublePanels);

template <>
const PanelLoops<float>& FastestPanelLoops()
{
    return *HWY_DYNAMIC_DISPATCH(FloatPanels)();
}

template <>
const PanelLoops<double>& FastestPanelLoops()
{
    return *HWY_DYNAMIC_DISPATCH(DoublePanels)();
}
} // namespace lockstep::cpu
#endif
