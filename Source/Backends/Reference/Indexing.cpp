// The operations that pick elements by index.
#include "Backends/Reference/Definitions.h"

#include <cmath>
#include <map>

namespace lockstep::reference
{
namespace
{
// Calls `visit(row, index in the table, index in the picked entries)`.
void ForEachPicked(const ir::Dims& table, Tensor& indices, const auto& visit)
{
    const size_t picks = indices.type.dims[1];
    const size_t entries = table[1];
    const size_t width = table[2];
    for (size_t row = 0; row < indices.rows; ++row)
        for (size_t pick = 0; pick < indices.type.RowSize(); ++pick)
            if (const double index = indices.At(row, pick); index >= 0 && index < static_cast<double>(entries))
                for (size_t i = 0; i < width; ++i)
                    visit(row, (pick / picks * entries + static_cast<size_t>(index)) * width + i, pick * width + i);
}
} // namespace

void Define(const ir::Splice& splice, Operands& operands)
{
    Tensor& result = operands.outputs[0];
    const size_t width = ir::Product(std::span(result.type.dims).subspan(splice.axis + 1));
    const size_t blocks = result.elements.size() / width / result.type.dims[splice.axis];
    const auto element = [&](Tensor& tensor, size_t block, size_t place, size_t i) -> double& {
        return tensor.elements.at((block * tensor.type.dims[splice.axis] + place) * width + i);
    };
    for (size_t operand = 0; operand < splice.pieces.size(); ++operand)
    {
        const auto& [count, from, to] = splice.pieces[operand];
        for (size_t block = 0; block < blocks; ++block)
            for (size_t place = 0; place < count; ++place)
                for (size_t i = 0; i < width; ++i)
                    element(result, block, to[place], i) = element(operands.inputs[operand], block, from[place], i);
    }
}

void Define(const ir::Gather& /*gather*/, Operands& operands)
{
    ForEachPicked(operands.inputs[0].type.dims, operands.inputs[1], [&](size_t row, size_t entry, size_t picked) {
        operands.outputs[0].At(row, picked) = operands.inputs[0].At(row, entry);
    });
}

void Define(const ir::ScatterAdd& /*scatter*/, Operands& operands)
{
    ForEachPicked(operands.outputs[0].type.dims, operands.inputs[1], [&](size_t row, size_t entry, size_t picked) {
        operands.outputs[0].At(row, entry) += operands.inputs[0].At(row, picked);
    });
}

void Define(const ir::TopK& /*top*/, Operands& operands)
{
    const Tensor& source = operands.inputs[0];
    Tensor& result = operands.outputs[0];
    const size_t length = source.type.dims.back();
    const size_t count = result.type.dims.back();
    for (size_t list = 0; list < source.elements.size() / length; ++list)
    {
        std::multimap<double, size_t, std::greater<>> places;
        for (size_t place = 0; place < length; ++place)
            places.emplace(std::fmax(source.elements[list * length + place], -HUGE_VAL), place);
        auto next = places.begin();
        for (size_t i = 0; i < count; ++i, ++next)
            result.elements[list * count + i] = static_cast<double>(next->second);
    }
}
} // namespace lockstep::reference
