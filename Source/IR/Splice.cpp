// The shape rule and gradient of Splice, and the slices, paddings and concatenations that are made of it.
#include "Base/Errors.h"
#include "IR/Build.h"

namespace lockstep::ir
{
namespace
{
bool Fit(const Splice::Places& places, size_t count, size_t extent)
{
    return count != 0 && places.first < extent && places[count - 1] < extent;
}

Expr Spliced(const Splice& splice, const std::vector<Expr>& operands, size_t extent)
{
    Node node{splice, {}, operands.at(0).GetType()};
    node.type.dims.at(splice.axis) = extent;
    for (size_t i = 0; i < operands.size(); ++i)
    {
        const auto& [count, from, to] = splice.pieces.at(i);
        Type type = operands[i].GetType();
        const size_t ownExtent = std::exchange(type.dims.at(splice.axis), extent);
        if (type != node.type || !Fit(from, count, ownExtent) || !Fit(to, count, extent))
            ThrowLogicError("IR: a piece of a splice does not fit");
        node.operands.push_back(operands[i].id);
    }
    const auto& [count, from, to] = splice.pieces.front();
    if (count == extent && from == to && operands[0].GetType() == node.type)
        return operands[0];
    return operands[0].graph->Add(std::move(node));
}
} // namespace

bool Splice::LeavesGaps(const Dims& result) const
{
    size_t covered = 0;
    for (const Piece& piece : pieces)
        covered += piece.count;
    return covered < result[axis];
}

Expr Sliced(Expr x, size_t axis, size_t first, size_t count, ptrdiff_t step)
{
    return Spliced({axis, {{count, {first, step}, {}}}}, {x}, count);
}

Expr Padded(Expr x, size_t axis, size_t before, size_t after)
{
    const size_t count = x.GetDims().at(axis);
    return Spliced({axis, {{count, {}, {before}}}}, {x}, before + count + after);
}

Expr Concatenated(const std::vector<Expr>& parts, size_t axis)
{
    Splice splice{axis, {}};
    splice.pieces.reserve(parts.size());
    size_t extent = 0;
    for (const Expr part : parts)
    {
        splice.pieces.push_back({part.GetDims().at(axis), {}, {extent}});
        extent += splice.pieces.back().count;
    }
    return Spliced(splice, parts, extent);
}

Expr Gradient(const Splice& primitive, Expr result, size_t operand, Expr gradient)
{
    const auto& [count, from, to] = primitive.pieces.at(operand);
    return Spliced({primitive.axis, {{count, to, from}}}, {gradient},
                   result.Operand(operand).GetDims().at(primitive.axis));
}
} // namespace lockstep::ir
