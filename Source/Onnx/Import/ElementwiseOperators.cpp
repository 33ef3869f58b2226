// ONNX's operators that work element by element.
#include "Lockstep/TransformerOperators.h"
#include "Onnx/Import/Node.h"

#include <cmath>
#include <numbers>
#include <tuple>
#include <utility>

namespace lockstep::importer
{
namespace
{
using BinaryFunction = Tensor (*)(const Tensor&, const Tensor&);

Operator Unary(UnaryOperator op, const Fold& fold = {})
{
    return Single([=](Node& node) { return Mapped(node[0], op, fold); });
}

Operator Binary(BinaryFunction function)
{
    return Single([=](Node& node) { return function(node[0], node[1]); });
}

// Integers are computed in floating point, which would not wrap around as narrow ones do.
Operator Arithmetic(BinaryFunction function)
{
    return Single([=](Node& node) {
        if (!IsFloating(node[0].type) && SizeOf(node[0].type) < 4)
            ThrowInvalidArgument("arithmetic on integers of 8 or 16 bits is not supported");
        return function(node[0], node[1]);
    });
}

Tensor Combined(Node& node, BinaryFunction function)
{
    const Tensors operands = node.AllInputs();
    Tensor result = operands[0];
    for (size_t i = 1; i < operands.size(); ++i)
        result = function(result, operands[i]);
    return result;
}

Operator Variadic(BinaryFunction function)
{
    return Single([=](Node& node) { return Combined(node, function); });
}

// An operator of one operand whose attributes become arguments of a function of the library.
Operator Activation(FunctionPtr (*build)(Node&, const Variable&))
{
    return Single([=](Node& node) {
        return Mapped({node[0]}, node[0].type, [&](const Variables& v) { return build(node, v[0]); });
    });
}

Tensor FloorOf(const Tensor& x)
{
    return Mapped(x, CNTK::Floor, Plain([](double a) { return std::floor(a); }));
}

Tensor SizeOfEach(const Tensor& x)
{
    return Mapped(x, CNTK::Abs, [](const Numbers& a) { return Number{std::abs(a[0].value), a[0].symbols}; });
}

Tensor SignOf(const Tensor& x)
{
    return Converted(Less(x.Scalar(0), x), x.type) - Less(x, x.Scalar(0));
}

Tensor HardSigmoidOf(const Tensor& x, double alpha, double beta)
{
    return Mapped({x}, x.type, [&](const Variables& v) {
        return CNTK::HardSigmoid(v[0], static_cast<float>(alpha), static_cast<float>(beta));
    });
}

Tensor AtMost(const Tensor& a, const Tensor& b)
{
    if (a.known && b.known)
        return Larger(Less(a, b), Equal(a, b));
    return Mapped({a, b}, onnx::TensorProto::BOOL, [](const Variables& v) { return CNTK::LessEqual(v[0], v[1]); });
}

// Where ONNX gives an infinity or NaN, CNTK's operators give finite numbers. These functions put that right, unless
// the signs rule it out. So the usual formula for layer normalization stays as Ops/Patterns knows it.
Tensor Quotient(const Tensor& a, const Tensor& b)
{
    Tensor quotient = a / b;
    if (quotient.known || !IsFloating(a.type) || CertainSign(b) == Sign::Positive)
        return quotient;
    return Selected(Not(b), Mapped(a * HUGE_VAL, CNTK::StopGradient), quotient);
}

Tensor SquareRoot(const Tensor& x)
{
    const Tensor root = Mapped(x, CNTK::Sqrt, Plain([](double a) { return std::sqrt(a); })).WithSign(CertainSign(x));
    return root.known || root.sign != Sign::Any ? root : Selected(Less(x, x.Scalar(0)), x.Scalar(NAN), root);
}

// Halves go to the even neighbour.
Tensor ImportRound(Node& node)
{
    const Tensor down = FloorOf(node[0]);
    const Tensor rest = node[0] - down;
    const Tensor half = down.Scalar(0.5);
    return down + Selected(Equal(rest, half), down - FloorOf(down * 0.5) * 2, Less(half, rest));
}

Tensor ImportPow(Node& node)
{
    const Tensor& base = node[0];
    const Tensor& exponent = node[1];
    if (exponent.known && exponent.known->numbers == Numbers{{2}} && exponent.Rank() <= base.Rank())
        return base * base;
    if (!IsFloating(base.type) && !(base.known && exponent.known))
        ThrowInvalidArgument("powers of integers are not supported");
    const auto build = [](const Variables& v) { return CNTK::Pow(v[0], v[1]); };
    const Fold fold = Plain([](double a, double b) { return std::pow(a, b); });
    Tensor power = Converted(Mapped({base, exponent}, onnx::TensorProto::DOUBLE, build, fold), base.type);
    if (power.known || CertainSign(exponent) != Sign::Any)
        return power;
    return Selected(Not(base) * Less(exponent, exponent.Scalar(0)), base.Scalar(HUGE_VAL), power);
}

Tensor ImportMod(Node& node)
{
    const Tensor& a = node[0];
    const Tensor& b = node[1];
    if (IsFloating(a.type))
        ThrowInvalidArgument("remainders of floating-point numbers are not supported");
    const Tensor rest = a - a / b * b;
    return node.Int("fmod", 0) != 0 ? rest : Selected(Less(rest * b, rest.Scalar(0)), rest + b, rest);
}

Tensor ImportClip(Node& node)
{
    Tensor x = node[0];
    for (const auto& [name, input, limit] : {std::tuple("min", size_t{1}, &Larger), {"max", 2, &Smaller}})
    {
        if (node.Has(input))
            x = limit(x, node[input]);
        else if (const onnx::AttributeProto* bound = node.Find(name, onnx::AttributeProto::FLOAT))
            x = limit(x, x.Scalar(bound->f()));
    }
    return x;
}

Tensor ImportGelu(Node& node)
{
    const Tensor& x = node[0];
    const std::string approximation = node.Text("approximate", "none");
    if (approximation == "none")
        return Mapped(x, CNTK::GELU);
    if (approximation != "tanh")
        ThrowInvalidArgument("there is no approximation {}", Quoted(approximation));
    constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x * (Mapped((x + x * x * x * 0.044715) * slope, CNTK::Tanh) + 1) * 0.5;
}

Tensor ImportPRelu(Node& node)
{
    // Before opset 7, a vector of slopes is for the channels.
    const Tensor& x = node[0];
    const Tensor slope =
        node.Opset() < 7 && node[1].Rank() == 1 && x.Rank() > 2 ? Along(node[1], 1, x.Rank()) : node[1];
    return Mapped({x, slope}, x.type, [](const Variables& v) { return CNTK::PReLU(v[1], v[0]); });
}

Tensor ImportShrink(Node& node)
{
    const Tensor& x = node[0];
    const Tensor isOutside = Less(x.Scalar(node.Real("lambd", 0.5)), SizeOfEach(x));
    return Selected(isOutside, x - SignOf(x) * node.Real("bias", 0), x.Scalar(0));
}

Tensor ImportIsInf(Node& node)
{
    const auto equals = [&](const char* name, double infinity) {
        return Equal(node[0], node[0].Scalar(node.Int(name, 1) != 0 ? infinity : NAN));
    };
    const Tensor isNegative = equals("detect_negative", -HUGE_VAL);
    return Larger(isNegative, equals("detect_positive", HUGE_VAL));
}

Tensor ImportCast(Node& node, int64_t type)
{
    node.Ignore({"saturate", "round_mode"}); // These apply only to floats of 8 bits.
    return Converted(node[0], std::in_range<int>(type) ? static_cast<int>(type) : 0);
}

// Before opset 12 a file does not say whether it is for training.
Tensor ImportDropout(Node& node)
{
    const Tensor& x = node[0];
    node.Ignore({"seed"});
    node.Ignore(1);
    if (node.Opset() >= 12 && (!node.Has(2) || node[2].Real() == 0))
        return x;
    const double rate = node.Has(1) ? node[1].Real() : node.Real("ratio", 0.5);
    return rate == 0 ? x : x.With(CNTK::Dropout(x.WholeView(), rate));
}
} // namespace

Operators ElementwiseOperators()
{
    return {
        {"Abs", Single([](Node& n) { return SizeOfEach(n[0]); })},
        {"Acos", Unary(CNTK::Acos)},
        {"Acosh", Single([](Node& n) { return Logarithm(n[0] + SquareRoot(n[0] + -1) * SquareRoot(n[0] + 1)); })},
        {"Add", Arithmetic(operator+)},
        {"And", Binary(operator*)},
        {"Asin", Unary(CNTK::Asin)},
        {"Asinh", Unary(CNTK::Asinh)},
        {"Atan", Unary(CNTK::Atan)},
        {"Atanh", Unary(CNTK::Atanh)},
        {"Cast", Single([](Node& n) { return ImportCast(n, n.Int("to")); })},
        {"CastLike", Single([](Node& n) { return ImportCast(n, n[1].type); })},
        {"Ceil", Unary(CNTK::Ceil, Plain([](double a) { return std::ceil(a); }))},
        {"Celu", Single([](Node& n) {
             const double alpha = n.Real("alpha", 1);
             return Selected(Less(n[0], n[0].Scalar(0)),
                             (Mapped(Smaller(n[0], n[0].Scalar(0)) * (1 / alpha), CNTK::Exp) + -1) * alpha, n[0]);
         })},
        {"Clip", Single(ImportClip)},
        {"Cos", Unary(CNTK::Cos)},
        {"Cosh", Unary(CNTK::Cosh)},
        {"Div", Binary(Quotient)},
        {"Dropout", Single(ImportDropout)},
        {"Elu", Activation([](Node& n, const Variable& x) { return CNTK::ELU(x, n.Real("alpha", 1)); })},
        {"Equal", Binary(Equal)},
        {"Erf", Unary(CNTK::Erf)},
        {"Exp", Unary(CNTK::Exp)},
        {"Floor", Single([](Node& n) { return FloorOf(n[0]); })},
        {"Gelu", Single(ImportGelu)},
        {"Greater", Single([](Node& n) { return Less(n[1], n[0]); })},
        {"GreaterOrEqual", Single([](Node& n) { return AtMost(n[1], n[0]); })},
        {"HardSigmoid", Single([](Node& n) { return HardSigmoidOf(n[0], n.Real("alpha", 0.2), n.Real("beta", 0.5)); })},
        {"HardSwish", Single([](Node& n) { return n[0] * HardSigmoidOf(n[0], 1.0 / 6, 0.5); })},
        {"IsInf", Single(ImportIsInf)},
        {"IsNaN", Single([](Node& n) { return Not(Equal(n[0], n[0])); })},
        {"LeakyRelu", Activation([](Node& n, const Variable& x) { return CNTK::LeakyReLU(x, n.Real("alpha", 0.01)); })},
        {"Less", Binary(Less)},
        {"LessOrEqual", Binary(AtMost)},
        {"Log", Single([](Node& n) { return Logarithm(n[0]); })},
        {"Max", Variadic(Larger)},
        {"Mean",
         Single([](Node& n) { return Combined(n, operator+) * (1 / static_cast<double>(n.AllInputs().size())); })},
        {"Min", Variadic(Smaller)},
        {"Mish", Single([](Node& n) { return n[0] * Mapped(Mapped(n[0], CNTK::Softplus), CNTK::Tanh); })},
        {"Mod", Single(ImportMod)},
        {"Mul", Arithmetic(operator*)},
        {"Neg", Unary(CNTK::Negate, [](const Numbers& a) { return Number{-a[0].value, a[0].symbols}; })},
        {"Not", Single([](Node& n) { return Not(n[0]); })},
        {"Or", Binary(Larger)},
        {"PRelu", Single(ImportPRelu)},
        {"Pow", Single(ImportPow)},
        {"Reciprocal", Single([](Node& n) { return Quotient(n[0].Scalar(1), n[0]); })},
        {"Relu", Unary(CNTK::ReLU)},
        {"Round", Single(ImportRound)},
        {"Selu", Activation([](Node& n, const Variable& x) {
             return CNTK::SELU(x, n.Real("gamma", 1.0507009873554805), n.Real("alpha", 1.6732632423543772));
         })},
        {"Shrink", Single(ImportShrink)},
        {"Sigmoid", Unary(CNTK::Sigmoid)},
        {"Sign", Single([](Node& n) { return SignOf(n[0]); })},
        {"Sin", Unary(CNTK::Sin)},
        {"Sinh", Unary(CNTK::Sinh)},
        {"Softplus", Unary(CNTK::Softplus)},
        {"Softsign", Unary(CNTK::Softsign)},
        {"Sqrt", Single([](Node& n) { return SquareRoot(n[0]); })},
        {"Sub", Arithmetic(operator-)},
        {"Sum", Variadic(operator+)},
        {"Swish", Single([](Node& n) { return n[0] * Mapped(n[0] * n.Real("alpha", 1), CNTK::Sigmoid); })},
        {"Tan", Unary(CNTK::Tan)},
        {"Tanh", Unary(CNTK::Tanh)},
        {"ThresholdedRelu",
         Single([](Node& n) { return Selected(Less(n[0].Scalar(n.Real("alpha", 1)), n[0]), n[0], n[0].Scalar(0)); })},
        {"Where", Single([](Node& n) { return Selected(n[0], n[1], n[2]); })},
        {"Xor", Single([](Node& n) { return Not(Equal(n[0], n[1])); })},
    };
}
} // namespace lockstep::importer
