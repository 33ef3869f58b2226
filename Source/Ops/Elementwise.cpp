#include "Lockstep/Operators.h"
#include "Ops/Broadcasting.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
template <ElementOp Op>
constexpr Operator Pointwise(const wchar_t* name)
{
    return {name, OperandCount(Op) == 1 ? OperandShape : BroadcastShape,
            [](const Lowered& use) { return ir::Map(Op, use.inputs); }};
}
} // namespace

FunctionPtr Negate(const Variable& operand, const std::wstring& name)
{
    static constexpr Operator op = Pointwise<ElementOp::Negate>(L"Negate");
    return Apply(op, {operand}, {}, name);
}

FunctionPtr ReLU(const Variable& operand, const std::wstring& name)
{
    static constexpr Operator op = Pointwise<ElementOp::Relu>(L"ReLU");
    return Apply(op, {operand}, {}, name);
}

FunctionPtr Sigmoid(const Variable& operand, const std::wstring& name)
{
    static constexpr Operator op = Pointwise<ElementOp::Sigmoid>(L"StableSigmoid");
    return Apply(op, {operand}, {}, name);
}

FunctionPtr Tanh(const Variable& operand, const std::wstring& name)
{
    static constexpr Operator op = Pointwise<ElementOp::Tanh>(L"Tanh");
    return Apply(op, {operand}, {}, name);
}

FunctionPtr Plus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    static constexpr Operator op = Pointwise<ElementOp::Add>(L"Plus");
    return Apply(op, {leftOperand, rightOperand}, {}, name);
}

FunctionPtr Minus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    static constexpr Operator op = Pointwise<ElementOp::Subtract>(L"Minus");
    return Apply(op, {leftOperand, rightOperand}, {}, name);
}

FunctionPtr ElementTimes(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    static constexpr Operator op = Pointwise<ElementOp::Multiply>(L"ElementTimes");
    return Apply(op, {leftOperand, rightOperand}, {}, name);
}
} // namespace CNTK
