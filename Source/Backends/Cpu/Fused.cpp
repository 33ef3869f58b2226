// Runs a fused program a tile at a time, so that its intermediate values never leave the first-level cache.
#include "Backends/Cpu/BroadcastPattern.h"
#include "Backends/Cpu/ElementLoops.h"
#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Parallel.h"
#include "Backends/Cpu/Simd.h"

#include <algorithm>

namespace lockstep::cpu
{
namespace
{
template <typename T>
class FusedKernel final : public Kernel
{
public:
    FusedKernel(const ir::Fused& fused, const ir::Instruction& instruction)
        : m_fused(fused), m_lastOutput(instruction.outputs.back()), m_reduced(m_lastOutput, fused.space),
          m_firstOp(instruction.inputs.size() + fused.literals.size()), m_outputOfOp(fused.ops.size(), None)
    {
        for (const ir::Type& input : instruction.inputs)
            m_inputs.emplace_back(input, fused.space);
        for (size_t output = 0; output < fused.results.size() - (fused.reduction ? 1 : 0); ++output)
            m_outputOfOp.at(fused.results[output] - m_firstOp) = output;
    }

    void Run(const KernelCall& call) override
    {
        const size_t count = m_fused.space.Size(call.rows);
        const size_t tasks = TaskCount(count);

        // Sums are kept in double. Tasks that would meet in the same sums get a copy each.
        const size_t totalCount = m_fused.reduction ? m_lastOutput.Size(call.rows) : 0;
        const size_t spreadCount = m_fused.reduction && SpreadsTotals() ? totalCount + Tile : totalCount;
        const size_t totalStride = RoundUp(spreadCount, Storage::Alignment / sizeof(double));
        const bool sharesTotals = m_fused.reduction && !m_reduced.BlocksRepeat();
        const size_t copies = sharesTotals ? 1 : tasks;

        const size_t taskBytes = RoundUp(ValueCount() * (Tile * sizeof(T) + sizeof(Slot)), Storage::Alignment);
        std::byte* memory = call.workspace->Reserve(tasks * taskBytes + copies * totalStride * sizeof(double));
        auto* totals = reinterpret_cast<double*>(memory + tasks * taskBytes);
        const ir::ReduceOp reduction = m_fused.reduction.value_or(ir::ReduceOp::Sum);
        std::fill_n(totals, copies * totalStride, NeutralOf(reduction));

        ParallelFor(tasks, count, sharesTotals ? m_reduced.Block() : Tile, [&](size_t task, Range range) {
            RunTask(call, range, memory + task * taskBytes, totals + (sharesTotals ? 0 : task * totalStride));
        });

        const auto fold = Simd<double>().foldIntoEach[static_cast<size_t>(reduction)];
        for (size_t copy = 1; copy < copies; ++copy)
            fold(totals + copy * totalStride, spreadCount, totals);
        for (size_t start = totalCount; start < std::min(spreadCount, count); start += totalCount)
            fold(totals + start, std::min(totalCount, spreadCount - start), totals);
        std::copy_n(totals, totalCount, call.Output<T>(call.outputs.size() - 1));
    }

private:
    static constexpr size_t Tile = 2048 / sizeof(T);
    static constexpr size_t None = SIZE_MAX;

    // Where a value of the current tile is.
    struct Slot
    {
        const T* values;
        size_t phase; // For a broadcast input, the place in its block from which its register was filled.
    };

    size_t ValueCount() const { return m_firstOp + m_fused.ops.size(); }

    // Short runs are slow to fold one by one, so a whole tile goes into as many totals, which are folded at the end.
    bool SpreadsTotals() const { return m_reduced.Cycles() && m_reduced.Block() < Tile; }

    void RunTask(const KernelCall& call, Range range, std::byte* memory, double* totals) const
    {
        auto* registers = reinterpret_cast<T*>(memory);
        auto* slots = reinterpret_cast<Slot*>(registers + ValueCount() * Tile);
        for (size_t value = 0; value < ValueCount(); ++value)
            slots[value] = {registers + value * Tile, None};
        for (size_t i = 0; i < m_fused.literals.size(); ++i)
            std::fill_n(registers + (m_inputs.size() + i) * Tile, std::min(Tile, range.Size()),
                        static_cast<T>(m_fused.literals[i]));

        for (size_t begin = range.begin; begin < range.end; begin += Tile)
        {
            const Range tile{begin, std::min(range.end, begin + Tile)};
            for (size_t i = 0; i < m_inputs.size(); ++i)
                Load(m_inputs[i], call.Input<T>(i), tile, registers + i * Tile, slots[i]);
            for (size_t i = 0; i < m_fused.ops.size(); ++i)
            {
                const auto& [op, from] = m_fused.ops[i];
                T* result = m_outputOfOp[i] == None ? registers + (m_firstOp + i) * Tile
                                                    : call.Output<T>(m_outputOfOp[i]) + begin;
                m_maps[static_cast<size_t>(op)](slots[from[0]].values, slots[from[1]].values, slots[from[2]].values,
                                                result, tile.Size());
                slots[m_firstOp + i].values = result;
            }
            if (m_fused.reduction)
                Fold(*m_fused.reduction, slots[m_fused.results.back()].values, tile, totals);
        }
    }

    static void Load(const BroadcastPattern& pattern, const T* input, Range tile, T* buffer, Slot& slot)
    {
        if (!pattern.RunsRepeat() && pattern.RunLength(tile.begin) >= tile.Size())
        {
            slot.values = input + pattern.Source(tile.begin);
            return;
        }
        slot.values = buffer;
        const size_t phase = pattern.BlocksRepeat() ? tile.begin % pattern.Block() : tile.begin;
        if (std::exchange(slot.phase, phase) == phase)
            return;
        pattern.ForEachRun(tile, [&](size_t offset, size_t source, size_t length) {
            if (pattern.RunsRepeat())
                std::fill_n(buffer + offset, length, input[source]);
            else
                std::copy_n(input + source, length, buffer + offset);
        });
    }

    void Fold(ir::ReduceOp op, const T* values, Range tile, double* totals) const
    {
        const auto fold =
            (m_reduced.RunsRepeat() ? m_loops.foldIntoOne : m_loops.foldIntoEach)[static_cast<size_t>(op)];
        if (SpreadsTotals())
            return fold(values, tile.Size(), totals + tile.begin % m_reduced.Block());
        m_reduced.ForEachRun(
            tile, [&](size_t offset, size_t target, size_t length) { fold(values + offset, length, totals + target); });
    }

    const ir::Fused& m_fused;
    const ir::Type& m_lastOutput;
    const SimdLoops<T>& m_loops = Simd<T>();
    const ElementLoops<T>& m_maps = FastestElementLoops<T>();
    BroadcastPattern m_reduced;
    std::vector<BroadcastPattern> m_inputs;
    size_t m_firstOp;
    std::vector<size_t> m_outputOfOp;
};
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Fused& fused, const ir::Instruction& instruction)
{
    return WithElementType(fused.space.element, [&]<typename T>() -> std::unique_ptr<Kernel> {
        return std::make_unique<FusedKernel<T>>(fused, instruction);
    });
}
} // namespace lockstep::cpu
