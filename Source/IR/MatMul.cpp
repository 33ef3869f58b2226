// The shape rule and gradient of MatMul.
#include "Base/Errors.h"
#include "IR/Build.h"

namespace lockstep::ir
{
Expr MatrixProduct(Expr a, Expr b, const MatMul& transposes, bool sumRows)
{
    const Dims& left = a.GetDims();
    const Dims& right = b.GetDims();
    const size_t innerOfLeft = transposes.transposeA ? 0 : 1;
    const size_t innerOfRight = transposes.transposeB ? 1 : 0;
    if (left.size() != 2 || right.size() != 2 || left[innerOfLeft] != right[innerOfRight])
        ThrowLogicError("IR: the operands of a product are not matching matrices");
    const size_t layout = CommonLayout(a.GetType(), b.GetType());
    const Type type{a.GetType().element, {left[1 - innerOfLeft], right[1 - innerOfRight]}, sumRows ? NoLayout : layout};
    return a.graph->Add({transposes, {a.id, b.id}, type});
}

Expr Gradient(const MatMul& primitive, Expr result, size_t operand, Expr gradient)
{
    const Expr a = result.Operand(0);
    const Expr b = result.Operand(1);
    const Type& type = result.Operand(operand).GetType();
    const bool sumRows = !type.HasRows();
    const auto [transposeA, transposeB] = primitive;
    if (operand == 0)
        return Broadcast(transposeA ? MatrixProduct(b, gradient, {transposeB, true}, sumRows)
                                    : MatrixProduct(gradient, b, {false, !transposeB}, sumRows),
                         type);
    return Broadcast(transposeB ? MatrixProduct(gradient, a, {true, transposeA}, sumRows)
                                : MatrixProduct(a, gradient, {!transposeA, false}, sumRows),
                     type);
}
} // namespace lockstep::ir
