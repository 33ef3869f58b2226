// The kernel for CTC and the edit distance. Each sequence is aligned by a single thread.
#include "Kernels/Alignment.h"

#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Parallel.h"

namespace lockstep::cpu
{
std::unique_ptr<Kernel> MakeKernel(const ir::Alignment& alignment, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&alignment, &instruction]<typename T>(const KernelCall& call) {
        const auto* ctc = std::get_if<ir::Alignment::Ctc>(&alignment.criterion);
        const std::span lengths(call.Input<double>(2), instruction.inputs[2].Rows(call.rows));
        const size_t scratchSize =
            (2 * static_cast<size_t>(std::ranges::max(lengths)) + 1) * (ctc ? CtcScratch : EditScratch);
        const size_t tasks = std::min(lengths.size(), TaskCount(lengths.size() * scratchSize));
        auto* scratch = call.workspace->Reserve<double>(tasks * scratchSize);

        const auto align = [&](size_t task, size_t sequence) {
            const auto alone = [] {};
            const SequenceWork<decltype(alone)> work{call.Input<double>(4),
                                                     static_cast<size_t>(call.Input<double>(3)[sequence]),
                                                     static_cast<size_t>(lengths[sequence]),
                                                     scratch + task * scratchSize,
                                                     0,
                                                     1,
                                                     alone};
            if (const auto* costs = std::get_if<ir::Alignment::Edits>(&alignment.criterion))
                call.Output<T>()[sequence] =
                    static_cast<T>(CountEdits(work, call.Input<double>(0), call.Input<double>(1), costs->substitution,
                                              costs->deletion, costs->insertion));
            else if (work.steps != 0)
                CtcLattice(work, call.Input<T>(0), call.Input<double>(1), instruction.inputs[0].RowSize(), ctc->blank,
                           ctc->delay, -HUGE_VAL)
                    .Run(call.Output<T>());
        };
        // The tasks take sequences round-robin, which balances the load because the sequences are sorted by length.
        ParallelFor(tasks, tasks, 1, [&](size_t task, Range /*range*/) {
            for (size_t sequence = task; sequence < lengths.size(); sequence += tasks)
                align(task, sequence);
        });
    });
}
} // namespace lockstep::cpu
