// The elementwise operators that CNTK composes from others. Model files contain exactly these graphs.
#include "Ops/Rules.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
// Gives `x` where `x` is not negative, and `slope * ofNegative` elsewhere.
FunctionPtr Leaky(const Variable& x, const Variable& zero, const Variable& slope, const Variable& ofNegative)
{
    return ElementSelect(Less(x, zero), ElementTimes(slope, ofNegative), x);
}

// A logical operator. `combine` gets both operands as ones and zeros, and then a constant 0.
FunctionPtr Logic(const wchar_t* opName, const Operands& operands, const std::wstring& name,
                  FunctionPtr (*combine)(const Variable&, const Variable&, const Variable&))
{
    return ApplyBlock(opName, operands, {}, name, [&](const Operands& x) {
        const Variable zero = ScalarLike(operands[0], 0);
        return combine(Greater(x[0], zero), Greater(x[1], zero), zero);
    });
}

Variable Total(const Operands& terms)
{
    Variable total = terms.front();
    for (size_t i = 1; i < terms.size(); ++i)
        total = total + terms[i];
    return total;
}

Operands NotEmpty(const char* opName, const Operands& operands)
{
    if (operands.empty())
        ThrowInvalidArgument("{} needs at least one operand", opName);
    return operands;
}
} // namespace

FunctionPtr Square(const Variable& operand, const std::wstring& name)
{
    return ElementTimes(operand, operand, name);
}

FunctionPtr Round(const Variable& operand, const std::wstring& name)
{
    return Floor(operand + Constant::Scalar(0.5F), name);
}

FunctionPtr Ceil(const Variable& operand, const std::wstring& name)
{
    return Negate(Floor(-operand), name);
}

FunctionPtr ElementDivide(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    return ApplyBlock(L"ElementDivide", {leftOperand, rightOperand}, {}, name,
                      [&](const Operands& x) { return ElementTimes(x[0], Reciprocal(x[1]), name); });
}

FunctionPtr ElementMax(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    return ApplyBlock(L"ElementMax", {leftOperand, rightOperand}, {}, name,
                      [](const Operands& x) { return ElementSelect(Greater(x[0], x[1]), x[0], x[1]); });
}

FunctionPtr ElementMin(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    return ApplyBlock(L"ElementMin", {leftOperand, rightOperand}, {}, name,
                      [](const Operands& x) { return ElementSelect(Less(x[0], x[1]), x[0], x[1]); });
}

FunctionPtr Sum(const std::vector<Variable>& operands, const std::wstring& name)
{
    return ApplyBlock(L"Sum", NotEmpty("Sum", operands), {}, name,
                      [](const Operands& x) { return x.size() == 1 ? Alias(x[0]) : FunctionPtr(Total(x)); });
}

FunctionPtr Mean(const std::vector<Variable>& operands, const std::wstring& name)
{
    return ApplyBlock(L"Mean", NotEmpty("Mean", operands), {}, name, [&](const Operands& x) {
        return ElementDivide(Total(x), ScalarLike(operands[0], static_cast<double>(x.size())));
    });
}

FunctionPtr ElementNot(const Variable& operand, const std::wstring& name)
{
    return ApplyBlock(L"Not", {operand}, {}, name, [&](const Operands& x) {
        return Negate(Greater(x[0], ScalarLike(operand, 0))) + ScalarLike(operand, 1);
    });
}

FunctionPtr ElementAnd(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    return Logic(L"And", {leftOperand, rightOperand}, name,
                 [](const auto& a, const auto& b, const auto& zero) { return Greater(ElementTimes(a, b), zero); });
}

FunctionPtr ElementOr(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    return Logic(L"Or", {leftOperand, rightOperand}, name,
                 [](const auto& a, const auto& b, const auto& zero) { return Greater(a + b, zero); });
}

FunctionPtr ElementXor(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name)
{
    return Logic(L"Xor", {leftOperand, rightOperand}, name,
                 [](const auto& a, const auto& b, const auto& /*zero*/) { return NotEqual(a, b); });
}

FunctionPtr ELU(const Variable& operand, double alpha, const std::wstring& name)
{
    return ApplyBlock(L"ELU", {operand}, AttributesOf(L"alpha", alpha), name, [&](const Operands& x) {
        return Leaky(x[0], ScalarLike(operand, 0), ScalarLike(operand, alpha), ELU(x[0], name + L"_ELU"));
    });
}

FunctionPtr SELU(const Variable& operand, double gamma, double alpha, const std::wstring& name)
{
    return ApplyBlock(L"SELU", {operand}, AttributesOf(L"gamma", gamma, L"alpha", alpha), name, [&](const Operands& x) {
        return ElementTimes(ScalarLike(operand, gamma),
                            Leaky(x[0], ScalarLike(operand, 0), ScalarLike(operand, alpha), ELU(x[0])));
    });
}

FunctionPtr LeakyReLU(const Variable& operand, double alpha, const std::wstring& name)
{
    return ApplyBlock(L"LeakyReLU", {operand}, AttributesOf(L"alpha", alpha), name, [&](const Operands& x) {
        return Leaky(x[0], ScalarLike(operand, 0), ScalarLike(operand, alpha), x[0]);
    });
}

FunctionPtr PReLU(const Variable& alpha, const Variable& operand, const std::wstring& name)
{
    return ApplyBlock(L"PReLU", {operand, alpha}, {}, name,
                      [&](const Operands& x) { return Leaky(x[0], ScalarLike(operand, 0), x[1], x[0]); });
}

FunctionPtr Softplus(const Variable& operand, const std::wstring& name)
{
    return ApplyBlock(L"Softplus", {operand}, {}, name,
                      [&](const Operands& x) { return LogAddExp(x[0], ScalarLike(operand, 0)); });
}

FunctionPtr Softsign(const Variable& operand, const std::wstring& name)
{
    return ApplyBlock(L"Softsign", {operand}, {}, name,
                      [&](const Operands& x) { return ElementDivide(x[0], Abs(x[0]) + ScalarLike(operand, 1)); });
}

FunctionPtr HardSigmoid(const Variable& operand, float alpha, float beta, const std::wstring& name)
{
    return ApplyBlock(
        L"HardSigmoid", {operand}, AttributesOf(L"alpha", alpha, L"beta", beta), name, [&](const Operands& x) {
            const Variable zero = ScalarLike(operand, 0);
            const Variable one = ScalarLike(operand, 1);
            const Variable line = ElementTimes(x[0], ScalarLike(operand, alpha)) + ScalarLike(operand, beta);
            const Variable capped = ElementSelect(Less(line, one), line, one);
            return ElementSelect(Greater(capped, zero), capped, zero);
        });
}
} // namespace CNTK
