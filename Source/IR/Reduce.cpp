// The shape rule and gradient of Reduce.
#include "Base/Errors.h"
#include "IR/Build.h"

namespace lockstep::ir
{
Expr Reduced(ReduceOp op, Expr x, const Type& type)
{
    const Type& from = x.GetType();
    if (!BroadcastsTo(type, from))
        ThrowLogicError("IR: a value does not reduce to the type asked for");
    if (type.layout == from.layout && type.RowSize() == from.RowSize())
        return Reshaped(x, type.dims);
    return x.graph->Add({Reduce{op}, {x.id}, type});
}

Expr SumTo(Expr x, const Type& type)
{
    return Reduced(ReduceOp::Sum, x, type);
}

Expr Gradient(const Reduce& primitive, Expr result, size_t /*operand*/, Expr gradient)
{
    const Expr x = result.Operand(0);
    if (primitive.op == ReduceOp::Sum)
        return Broadcast(gradient, x.GetType());
    if (primitive.op == ReduceOp::Product) // As in CNTK, a factor of zero gets no gradient.
        return gradient * result * Map(ElementOp::Reciprocal, {x});
    return IsEqual(x, result) * gradient;
}
} // namespace lockstep::ir
