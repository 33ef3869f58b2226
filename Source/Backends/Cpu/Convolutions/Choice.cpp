#include "Backends/Cpu/Convolutions/Algorithms.h"
#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/OneDnn/Kernels.h"
#include "Backends/Cpu/Products/Panel.h"

namespace lockstep::cpu
{
// By the geometry alone. A choice by timing or by the row count would make reruns, or rank counts, differ.
std::unique_ptr<Kernel> MakeKernel(const ir::Convolution& convolution, const ir::Instruction& instruction)
{
    const bool isPlain = instruction.outputs[0].element == DataType::Float && convolution.groups == 1 &&
                         FastestPanelLoops().AreVectorized();
    std::unique_ptr<Kernel> kernel = isPlain ? MakeWinogradConvolution(convolution, instruction) : nullptr;
    if (!kernel && isPlain)
        kernel = MakeDirectConvolution(convolution, instruction);
    if (!kernel)
        kernel = onednn::MakeConvolution(instruction, onednn::Operands::Float);
    if (kernel)
        return kernel;
    return MakePatchConvolution(convolution, instruction);
}
} // namespace lockstep::cpu
