// The shape rules and gradients of Reshape and Transpose.
#include "Base/Errors.h"
#include "IR/Build.h"

#include <algorithm>

namespace lockstep::ir
{
Expr Reshaped(Expr x, const Dims& dims)
{
    if (Product(dims) != x.GetType().RowSize())
        ThrowLogicError("IR: a reshape changes the number of elements");
    if (x.GetNode().As<Reshape>() && x.Operand(0).GetType().layout == x.GetType().layout)
        x = x.Operand(0);
    return x.GetDims() == dims ? x : x.graph->Add({Reshape{}, {x.id}, x.GetType().WithDims(dims)});
}

Expr Regrouped(Expr x, const Type& type)
{
    return x.GetType().layout == type.layout ? Reshaped(x, type.dims) : x.graph->Add({Reshape{}, {x.id}, type});
}

Expr Gradient(const Reshape& /*primitive*/, Expr result, size_t /*operand*/, Expr gradient)
{
    return Regrouped(gradient, result.Operand(0).GetType());
}

Expr Transposed(Expr x, const std::vector<size_t>& order)
{
    if (order.size() != x.GetDims().size())
        ThrowLogicError("IR: a transpose does not name every axis");
    std::vector<size_t> combined = order;
    if (const auto* inner = x.GetNode().As<Transpose>())
    {
        for (size_t& axis : combined)
            axis = inner->order[axis];
        x = x.Operand(0);
    }

    Dims dims;
    std::vector<size_t> longAxes;
    for (const size_t axis : combined)
    {
        dims.push_back(x.GetDims().at(axis));
        if (dims.back() != 1)
            longAxes.push_back(axis);
    }
    if (std::ranges::is_sorted(longAxes))
        return Reshaped(x, dims);
    return x.graph->Add({Transpose{combined}, {x.id}, x.GetType().WithDims(dims)});
}

std::vector<size_t> InverseOrder(const std::vector<size_t>& order)
{
    std::vector<size_t> inverse(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis)
        inverse[order[axis]] = axis;
    return inverse;
}

Expr Gradient(const Transpose& primitive, Expr /*result*/, size_t /*operand*/, Expr gradient)
{
    return Transposed(gradient, InverseOrder(primitive.order));
}
} // namespace lockstep::ir
