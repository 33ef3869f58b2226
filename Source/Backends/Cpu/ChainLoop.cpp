// Highway includes this file once for each instruction set.
#include "Backends/Cpu/Caches.h"
#include "Backends/Cpu/Chains.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/ChainLoop.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
namespace hn = hwy::HWY_NAMESPACE;

// Without the barrier, the compiler keeps a register for the offset of each vector, and runs out of them.
template <typename T>
HWY_INLINE T* Opaque(T* pointer)
{
    asm("" : "+r"(pointer));
    return pointer;
}

template <typename T>
class Accumulator
{
    using Tag = hn::ScalableTag<T>;
    using V = hn::Vec<Tag>;
    static constexpr size_t Lanes = hn::MaxLanes(Tag());
    static constexpr size_t Vectors = VectorRegisters(Lanes * sizeof(T)) / 2;

public:
    static constexpr size_t Size = Vectors * Lanes;

    HWY_INLINE void Clear()
    {
#pragma GCC unroll 16
        for (size_t i = 0; i < Vectors; ++i)
            m_vectors[i] = hn::Zero(Tag());
    }

    HWY_INLINE void Store(T* to) const
    {
#pragma GCC unroll 16
        for (size_t i = 0; i < Vectors; ++i)
            hn::StoreU(m_vectors[i], Tag(), to + i * Lanes);
    }

    HWY_INLINE void AddTo(T* sums) const
    {
#pragma GCC unroll 16
        for (size_t i = 0; i < Vectors; ++i)
            hn::StoreU(hn::LoadU(Tag(), sums + i * Lanes) + m_vectors[i], Tag(), sums + i * Lanes);
    }

    template <ElementOp Op, size_t Held>
    HWY_INLINE void Apply(const ChainStep& step, const TileSlot<T>* slots, size_t at)
    {
        if constexpr (IsChained(Op) && (Held < OperandCount(Op) || Held == ChainStep::NoOperand))
        {
            const T* a = Opaque(slots[step.operands[0]].values + at);
            const T* b = Opaque(slots[step.operands[1]].values + at);
            const T* c = Opaque(slots[step.operands[2]].values + at);
#pragma GCC unroll 16
            for (size_t i = 0; i < Vectors; ++i)
                m_vectors[i] = Evaluate<Op>(Held == 0 ? m_vectors[i] : hn::LoadU(Tag(), a + i * Lanes),
                                            Held == 1 ? m_vectors[i] : hn::LoadU(Tag(), b + i * Lanes),
                                            Held == 2 ? m_vectors[i] : hn::LoadU(Tag(), c + i * Lanes));
        }
    }

private:
    // The formulas of the chained ops need only these two functions.
    static HWY_INLINE V Number(double value) { return hn::Set(Tag(), static_cast<T>(value)); }
    static HWY_INLINE V Choose(hn::Mask<Tag> condition, V then, V otherwise)
    {
        return hn::IfThenElse(condition, then, otherwise);
    }

    template <ElementOp Op>
    static HWY_INLINE V Evaluate([[maybe_unused]] V a, [[maybe_unused]] V b, [[maybe_unused]] V c){
#define LOCKSTEP_CASE(name, operands, formula)                                                                         \
    if constexpr (Op == ElementOp::name)                                                                               \
        return formula;
        LOCKSTEP_ELEMENT_OPS(LOCKSTEP_CASE)
#undef LOCKSTEP_CASE
    }

    std::array<V, Vectors> m_vectors;
};

template <typename T>
void RunChain(std::span<const ChainStep> chain, const ChainTile<T>& given)
{
    const auto [slots, count, sums, reductionStride] = given;
    static_assert(ChainBlockBytes % (Accumulator<T>::Size * sizeof(T)) == 0);
    Accumulator<T> held;
    held.Clear();
    for (size_t at = 0; at < count; at += Accumulator<T>::Size)
        for (const ChainStep& step : chain)
        {
            switch (step.code)
            {
#define LOCKSTEP_CASE(name, operand)                                                                                   \
    case ChainStep::CodeOf(ElementOp::name, operand):                                                                  \
        held.template Apply<ElementOp::name, operand>(step, slots, at);                                                \
        break;
#define LOCKSTEP_CASES(name, operands, formula)                                                                        \
    LOCKSTEP_CASE(name, 0) LOCKSTEP_CASE(name, 1) LOCKSTEP_CASE(name, 2) LOCKSTEP_CASE(name, 3)
                LOCKSTEP_ELEMENT_OPS(LOCKSTEP_CASES)
#undef LOCKSTEP_CASES
#undef LOCKSTEP_CASE
            default: __builtin_unreachable();
            }
            if (step.stores != ChainStep::None)
                held.Store(Opaque(const_cast<T*>(slots[step.stores].values) + at));
            if (step.sums != ChainStep::None)
                held.AddTo(Opaque(sums + step.sums * reductionStride + at));
        }
}

const auto* ChainLoopsByType()
{
    static constexpr std::pair<ChainLoop<float>, ChainLoop<double>> both{RunChain<float>, RunChain<double>};
    return &both;
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
HWY_EXPORT(ChainLoopsByType);

template <typename T>
ChainLoop<T> FastestChainLoop()
{
    return std::get<ChainLoop<T>>(*HWY_DYNAMIC_DISPATCH(ChainLoopsByType)());
}

template ChainLoop<float> FastestChainLoop();
template ChainLoop<double> FastestChainLoop();
} // namespace lockstep::cpu
#endif
