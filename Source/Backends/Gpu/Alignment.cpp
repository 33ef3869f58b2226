// CTC and the edit distance, with a block of threads for each sequence.
#include "Kernels/Alignment.h"

#include "Backends/Gpu/Kernels.h"

#include <fmt/core.h>

#include <bit>

namespace lockstep::gpu
{
namespace
{
// The first two numbers are the number of sequences and the scratch factor. The last pointer is the scratch memory.
constexpr const char* EachSequence = R"(
struct Barrier
{
    void operator()() const { __syncthreads(); }
};
using Work = lockstep::SequenceWork<Barrier>;
inline void Align(const Arguments& a, const Work& work, Index sequence);

extern "C" __global__ void Main(const Arguments a)
{
    const double* lengths = a.At<double>(2);
    for (Index sequence = blockIdx.x; sequence < a.numbers[0]; sequence += gridDim.x)
    {
        Index start = 0;
        for (Index earlier = 0; earlier < sequence; ++earlier)
            start += 2 * Index(lengths[earlier]) + 1;
        const Work work{a.At<double>(4), Index(a.At<double>(3)[sequence]), Index(lengths[sequence]),
                        a.At<double>(6) + start * a.numbers[1], threadIdx.x, BlockThreads, {}};
        Align(a, work, sequence);
    }
}
)";

constexpr const char* AlignByCtc = R"(
inline void Align(const Arguments& a, const Work& work, Index)
{
    if (work.steps != 0)
        lockstep::CtcLattice<T, Work>(work, a.At(0), a.At<double>(1), a.numbers[2], a.numbers[3], a.Real(4), MinusInfinity()).Run(a.At(5));
}
)";

constexpr const char* AlignByEdits = R"(
inline void Align(const Arguments& a, const Work& work, Index sequence)
{
    const double edits = lockstep::CountEdits(work, a.At<double>(0), a.At<double>(1), float(a.Real(2)), float(a.Real(3)), float(a.Real(4)));
    if (work.lane == 0)
        a.At(5)[sequence] = T(edits);
}
)";
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Alignment& alignment, const Target& target)
{
    const ir::Instruction& instruction = target.instruction;
    const auto bits = [](double number) { return std::bit_cast<uint64_t>(number); };
    const auto* ctc = std::get_if<ir::Alignment::Ctc>(&alignment.criterion);
    const auto* costs = std::get_if<ir::Alignment::Edits>(&alignment.criterion);
    using Numbers = std::array<uint64_t, 5>;
    const Numbers settings =
        ctc ? Numbers{0, CtcScratch, instruction.inputs[0].RowSize(), ctc->blank, bits(ctc->delay)}
            : Numbers{0, EditScratch, bits(costs->substitution), bits(costs->deletion), bits(costs->insertion)};
    auto* const function =
        target.backend.Compile(Prelude(instruction.outputs[0].element, 7, settings.size()) +
                               WithoutHeaders(AlignmentText) + EachSequence + (ctc ? AlignByCtc : AlignByEdits));
    return KernelFrom([settings, function, &instruction, &backend = target.backend](const KernelCall& call) {
        Numbers numbers = settings;
        const size_t sequences = numbers[0] = instruction.inputs[2].Rows(call.rows);
        std::vector<void*> pointers = InputsAndOutputs(call);
        pointers.push_back(
            call.workspace->Reserve<double>((2 * instruction.inputs[0].Rows(call.rows) + sequences) * numbers[1]));
        backend.Compute().Launch(function, {std::min(sequences, MostBlocks), pointers, numbers});
    });
}
} // namespace lockstep::gpu
