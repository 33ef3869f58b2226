#include "Base/Errors.h"
#include "IR/Build.h"

namespace lockstep::ir
{
namespace
{
// It has the type of the result.
std::optional<Expr> UnreducedGradient(ElementOp op, Expr y, size_t operand, Expr dy)
{
    switch (op)
    {
    case ElementOp::Copy:
    case ElementOp::Add: return dy;
    case ElementOp::Negate: return -dy;
    case ElementOp::Exp: return dy * y;
    case ElementOp::Log: return dy / y.Operand(0);
    case ElementOp::Relu: return Map(ElementOp::ReluGradient, {y, dy});
    case ElementOp::Sigmoid: return Map(ElementOp::SigmoidGradient, {y, dy});
    case ElementOp::Tanh: return Map(ElementOp::TanhGradient, {y, dy});
    case ElementOp::Subtract: return operand == 0 ? dy : -dy;
    case ElementOp::Multiply: return dy * y.Operand(1 - operand);
    case ElementOp::Divide: return operand == 0 ? dy / y.Operand(1) : -(dy / y.Operand(1) * y);
    case ElementOp::Equal:
    case ElementOp::GreaterEqual: return std::nullopt;
    case ElementOp::Select:
    {
        if (operand == 0)
            return std::nullopt;
        const Expr zero = Number(y, 0);
        return Map(ElementOp::Select, {y.Operand(0), operand == 1 ? dy : zero, operand == 1 ? zero : dy});
    }
    case ElementOp::ReluGradient:
    case ElementOp::SigmoidGradient:
    case ElementOp::TanhGradient: break;
    }
    ThrowNotSupportedYet("the second derivative of an activation");
}
} // namespace

Expr Number(Expr like, double value)
{
    return like.graph->Add({Literal{value}, {}, like.GetType().Scalar()});
}

Expr Map(ElementOp op, const std::vector<Expr>& operands)
{
    if (operands.size() != OperandCount(op))
        ThrowLogicError("IR: an elementwise op was given {} operands instead of {}", operands.size(), OperandCount(op));
    Node node{Elementwise{op}, {}, operands[0].GetType()};
    for (const Expr operand : operands)
    {
        node.operands.push_back(operand.id);
        node.type = CommonType(node.type, operand.GetType());
    }
    return operands[0].graph->Add(std::move(node));
}

Expr Broadcast(Expr x, const Type& type)
{
    if (!BroadcastsTo(x.GetType(), type))
        ThrowLogicError("IR: a value does not broadcast to the type asked for");
    return x.GetType() == type ? x : x.graph->Add({Elementwise{ElementOp::Copy}, {x.id}, type});
}

std::optional<Expr> Gradient(const Elementwise& primitive, Expr result, size_t operand, Expr gradient)
{
    const std::optional<Expr> unreduced = UnreducedGradient(primitive.op, result, operand, gradient);
    if (!unreduced)
        return std::nullopt;
    return SumTo(*unreduced, result.Operand(operand).GetType());
}

Expr Detached(Expr x)
{
    return x.graph->Add({Detach{}, {x.id}, x.GetType()});
}

Expr Converted(Expr x, DataType element)
{
    const Type& type = x.GetType();
    return type.element == element ? x : x.graph->Add({Convert{}, {x.id}, {element, type.dims, type.layout}});
}

Expr Gradient(const Convert& /*primitive*/, Expr result, size_t /*operand*/, Expr gradient)
{
    return Converted(gradient, result.Operand(0).GetType().element);
}

Expr operator-(Expr x)
{
    return Map(ElementOp::Negate, {x});
}

Expr operator+(Expr a, Expr b)
{
    return Map(ElementOp::Add, {a, b});
}

Expr operator-(Expr a, Expr b)
{
    return Map(ElementOp::Subtract, {a, b});
}

Expr operator*(Expr a, Expr b)
{
    return Map(ElementOp::Multiply, {a, b});
}

Expr operator/(Expr a, Expr b)
{
    return Map(ElementOp::Divide, {a, b});
}
} // namespace lockstep::ir
