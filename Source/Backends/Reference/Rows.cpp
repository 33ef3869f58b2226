// The operations that move whole rows.
#include "Backends/Reference/Definitions.h"

#include <algorithm>

namespace lockstep::reference
{
void Define(const ir::GatherRows& gather, Operands& operands)
{
    Tensor& fill = operands.inputs[2];
    Tensor& result = operands.outputs[0];
    const size_t width = result.type.RowSize();
    const auto entries = static_cast<double>(gather.Entries(operands.inputs[0].type, width, operands.rows));
    for (size_t row = 0; row < result.rows; ++row)
        for (size_t i = 0; i < width; ++i)
        {
            const double index = operands.inputs[1].At(row, 0);
            result.At(row, i) = index >= 0 && index < entries
                                    ? operands.inputs[0].elements.at(static_cast<size_t>(index) * width + i)
                                    : fill.At(row, i % fill.type.RowSize());
        }
}

void Define(const ir::ScatterRows& scatter, Operands& operands)
{
    Tensor& source = operands.inputs[0];
    std::vector<double>& result = operands.outputs[0].elements;
    const size_t width = source.type.RowSize();
    const size_t entries = result.size() / width;
    std::ranges::fill(result, NeutralOf(scatter.op));
    for (size_t row = 0; row < source.rows; ++row)
        if (const double index = operands.inputs[1].At(row, 0); index >= 0 && index < static_cast<double>(entries))
            for (size_t i = 0; i < width; ++i)
            {
                double& total = result[static_cast<size_t>(index) * width + i];
                total =
                    scatter.op == ir::ReduceOp::Sum ? total + source.At(row, i) : std::max(total, source.At(row, i));
            }
}
} // namespace lockstep::reference
