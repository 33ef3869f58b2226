#include "Lockstep/Operators.h"
#include "Ops/Broadcasting.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
template <ElementOp Op>
constexpr Operator Pointwise(OpCode code)
{
    return {code, {OperandCount(Op)}, OperandCount(Op) == 1 ? OperandShape : BroadcastShape, [](const Lowered& use) {
                return ir::Map(Op, use.inputs);
            }};
}
} // namespace

FunctionPtr Negate(const Variable& operand, const std::wstring& name)
{
    static const Definition op(Pointwise<ElementOp::Negate>(OpCode::Negate));
    return Apply(OpCode::Negate, {operand}, {}, name);
}

FunctionPtr ReLU(const Variable& operand, const std::wstring& name)
{
    static const Definition op(Pointwise<ElementOp::Relu>(OpCode::ReLU));
    return Apply(OpCode::ReLU, {operand}, {}, name);
}

FunctionPtr Sigmoid(const Variable& operand, const std::wstring& name)
{
    static const Definition op(Pointwise<ElementOp::Sigmoid>(OpCode::StableSigmoid));
    return Apply(OpCode::StableSigmoid, {operand}, {}, name);
}

FunctionPtr Tanh(const Variable& operand, const std::wstring& name)
{
    static const Definition op(Pointwise<ElementOp::Tanh>(OpCode::Tanh));
    return Apply(OpCode::Tanh, {operand}, {}, name);
}

FunctionPtr Plus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    static const Definition op(Pointwise<ElementOp::Add>(OpCode::Plus));
    return Apply(OpCode::Plus, {leftOperand, rightOperand}, {}, name);
}

FunctionPtr Minus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    static const Definition op(Pointwise<ElementOp::Subtract>(OpCode::Minus));
    return Apply(OpCode::Minus, {leftOperand, rightOperand}, {}, name);
}

FunctionPtr ElementTimes(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    static const Definition op(Pointwise<ElementOp::Multiply>(OpCode::ElementTimes));
    return Apply(OpCode::ElementTimes, {leftOperand, rightOperand}, {}, name);
}
} // namespace CNTK
