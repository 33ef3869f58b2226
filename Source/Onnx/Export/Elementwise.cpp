// The elementwise ops. Most are the kernels' own formulas, evaluated on ONNX tensors, so they agree with the kernels
// also where a function is not defined.
#include "Onnx/Export/Value.h"

#include <numbers>

namespace lockstep::onnx_export
{
namespace
{
Value Comparison(std::string op, const Value& a, const Value& b)
{
    Value result = Map(std::move(op), {a, b});
    result.element = Element::Bool;
    return result;
}

namespace formulas
{
// NOLINTBEGIN(readability-identifier-naming): the formulas call these by their names in <cmath>
#define LOCKSTEP_IN_ANY_TYPE(function, op)                                                                             \
    Value function(const Value& x)                                                                                     \
    {                                                                                                                  \
        return Map(#op, {x});                                                                                          \
    }
#define LOCKSTEP_IN_FLOAT(function, op)                                                                                \
    Value function(const Value& x)                                                                                     \
    {                                                                                                                  \
        return InFloat(#op, {x}, {}, x.dims);                                                                          \
    }
LOCKSTEP_IN_ANY_TYPE(fabs, Abs)
LOCKSTEP_IN_ANY_TYPE(floor, Floor)
LOCKSTEP_IN_ANY_TYPE(sqrt, Sqrt)
LOCKSTEP_IN_ANY_TYPE(exp, Exp)
LOCKSTEP_IN_ANY_TYPE(log, Log)
LOCKSTEP_IN_ANY_TYPE(sin, Sin)
LOCKSTEP_IN_ANY_TYPE(cos, Cos)
LOCKSTEP_IN_ANY_TYPE(tanh, Tanh)
LOCKSTEP_IN_FLOAT(tan, Tan)
LOCKSTEP_IN_FLOAT(asin, Asin)
LOCKSTEP_IN_FLOAT(acos, Acos)
LOCKSTEP_IN_FLOAT(atan, Atan)
LOCKSTEP_IN_FLOAT(sinh, Sinh)
LOCKSTEP_IN_FLOAT(cosh, Cosh)
LOCKSTEP_IN_FLOAT(asinh, Asinh)
LOCKSTEP_IN_FLOAT(atanh, Atanh)
LOCKSTEP_IN_FLOAT(erf, Erf)
#undef LOCKSTEP_IN_ANY_TYPE
#undef LOCKSTEP_IN_FLOAT

Value erfc(const Value& x)
{
    return Number(x, 1) - erf(x);
}

Value pow(const Value& base, const Value& exponent)
{
    return Map("Pow", {base, exponent});
}

// The second term makes up for the rounding of 1 + x.
Value log1p(const Value& x)
{
    const Value sum = Number(x, 1) + x;
    return log(sum) - (sum - Number(x, 1) - x) / sum;
}

template <ElementOp Op, typename T>
T ByFormula(const T& a, [[maybe_unused]] const T& b, [[maybe_unused]] const T& c)
{
    [[maybe_unused]] const auto Number = [&](double number) { return onnx_export::Number(a, number); };
#define LOCKSTEP_FORMULA(name, operands, formula)                                                                      \
    if constexpr (Op == ElementOp::name)                                                                               \
        return formula;
    LOCKSTEP_ELEMENT_OPS(LOCKSTEP_FORMULA)
#undef LOCKSTEP_FORMULA
}
// NOLINTEND(readability-identifier-naming)

// The two forms of GELU are spelled as ONNX Runtime's fusions expect.
template <ElementOp Op>
Value Translated(const Value& a, const Value& b, const Value& c)
{
    using enum ElementOp;
    const auto number = [&](double value) { return Number(a, value); };
    if constexpr (Op == Negate || Op == Relu || Op == Sigmoid)
        return Map(Op == Negate ? "Neg" : Op == Relu ? "Relu" : "Sigmoid", {a});
    else if constexpr (Op == Elu)
        return a.element == Element::Float ? Map("Elu", {a}) : ByFormula<Op>(a, b, c);
    else if constexpr (Op == Gelu)
        return a * (erf(a / number(std::numbers::sqrt2)) + number(1)) * number(0.5);
    else if constexpr (Op == TanhGelu)
    {
        const Value cubic = a + pow(a, number(3)) * number(0.044715);
        const Value gate = tanh(cubic * number(std::numbers::sqrt2 * std::numbers::inv_sqrtpi)) + number(1);
        return a * number(0.5) * gate;
    }
    else if constexpr (Op == RoundToHalf)
        return Cast(Cast(a, Element::Float16), a.element);
    else
        return ByFormula<Op>(a, b, c);
}
} // namespace formulas
} // namespace

Value Formula(ElementOp op, const Values& operands)
{
#define LOCKSTEP_TRANSLATION(name, count, formula) formulas::Translated<ElementOp::name>,
    static constexpr std::array translations{LOCKSTEP_ELEMENT_OPS(LOCKSTEP_TRANSLATION)};
#undef LOCKSTEP_TRANSLATION
    return translations.at(static_cast<size_t>(op))(operands.front(), operands.at(operands.size() / 2),
                                                    operands.back());
}

Value Choose(const Value& condition, const Value& then, const Value& otherwise)
{
    const auto is = [](const Value& x, double number) { return x.number == number && x.dims.empty() && !x.layout; };
    return is(then, 1) && is(otherwise, 0) ? Cast(condition, then.element) : Map("Where", {condition, then, otherwise});
}

Value operator+(const Value& a, const Value& b)
{
    return Map("Add", {a, b});
}

Value operator-(const Value& a, const Value& b)
{
    return Map("Sub", {a, b});
}

Value operator*(const Value& a, const Value& b)
{
    return Map("Mul", {a, b});
}

Value operator/(const Value& a, const Value& b)
{
    return Map("Div", {a, b});
}

Value operator==(const Value& a, const Value& b)
{
    return Comparison("Equal", a, b);
}

Value operator<(const Value& a, const Value& b)
{
    return Comparison("Less", a, b);
}

Value operator>(const Value& a, const Value& b)
{
    return Comparison("Greater", a, b);
}

Value operator>=(const Value& a, const Value& b)
{
    return Comparison("GreaterOrEqual", a, b);
}

Value Both(const Value& a, const Value& b)
{
    return Map("And", {a, b});
}
} // namespace lockstep::onnx_export
