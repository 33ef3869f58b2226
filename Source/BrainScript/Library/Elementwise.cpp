// Nodes that work element by element. The names of their arguments are CNTK's, since node names are made of them.
#include "BrainScript/Library/Families.h"

namespace lockstep::brainscript
{
namespace
{
struct UnaryNode
{
    const char* signature;
    cntk::FunctionPtr (*apply)(const cntk::Variable&, const std::wstring&);
};

struct BinaryNode
{
    const char* signature;
    cntk::FunctionPtr (*apply)(const cntk::Variable&, const cntk::Variable&, const std::wstring&);
};

cntk::FunctionPtr DropoutAtRateZero(const cntk::Variable& x, const std::wstring& name)
{
    return cntk::Dropout(x, 0, cntk::SentinelValueForAutoSelectRandomSeed, name);
}

cntk::FunctionPtr LogSoftmaxOfSample(const cntk::Variable& x, const std::wstring& name)
{
    return x.Shape().Rank() == 1 ? cntk::LogSoftmax(x, name) : cntk::Minus(x, ReducedSample(x, L"LogSum"), name);
}
} // namespace

void DefineElementwise(Builder& builder)
{
    constexpr Node::Form form = Node::Form::Elementwise;
    const std::vector<UnaryNode> unary{
        {"Abs(_)", cntk::Abs},
        {"Acos(x)", cntk::Acos},
        {"Asin(x)", cntk::Asin},
        {"Asinh(x)", cntk::Asinh},
        {"Atanh(x)", cntk::Atanh},
        {"Cast(node)", cntk::Alias},
        {"Ceil(_)", cntk::Ceil},
        {"Cosh(x)", cntk::Cosh},
        {"Cosine(x)", cntk::Cos},
        {"Dropout(_)", DropoutAtRateZero},
        {"Exp(_)", cntk::Exp},
        {"Floor(_)", cntk::Floor},
        {"Hardmax(z)", cntk::Hardmax},
        {"Log(_)", cntk::Log},
        {"LogSoftmax(z)", LogSoftmaxOfSample},
        {"Negate(input)", cntk::Negate},
        {"Pass(_)", cntk::Alias},
        {"Reciprocal(z)", cntk::Reciprocal},
        {"RectifiedLinear(_)", cntk::ReLU},
        {"Round(_)", cntk::Round},
        {"Sigmoid(_)", cntk::Sigmoid},
        {"Sin(z)", cntk::Sin},
        {"Sinh(x)", cntk::Sinh},
        {"Sqrt(z)", cntk::Sqrt},
        {"StopGradient(input)", cntk::StopGradient},
        {"StraightThrough(_)", cntk::StraightThrough},
        {"Tanh(z)", cntk::Tanh},
    };
    for (const UnaryNode& node : unary)
        DefinePlainNode(builder, node.signature, [node](Operands& in) { return node.apply(in[0], in.name); }, form);

    const std::vector<BinaryNode> binary{
        {"Plus(_, y)", cntk::Plus},
        {"Minus(_, y)", cntk::Minus},
        {"ElementTimes(_, y)", cntk::ElementTimes},
        {"ElementDivide(_, y)", cntk::ElementDivide},
        {"LogPlus(leftMatrix, rightMatrix)", cntk::LogAddExp},
        {"Less(_, y)", cntk::Less},
        {"LessEqual(_, y)", cntk::LessEqual},
        {"Equal(_, y)", cntk::Equal},
        {"NotEqual(_, y)", cntk::NotEqual},
        {"Greater(_, y)", cntk::Greater},
        {"GreaterEqual(_, y)", cntk::GreaterEqual},
        {"_Or(_, y)", cntk::ElementOr},
        {"_Pow(_, y)", cntk::Pow},
    };
    for (const BinaryNode& node : binary)
        DefinePlainNode(
            builder, node.signature, [node](Operands& in) { return node.apply(in[0], in[1], in.name); }, form);

    DefinePlainNode(
        builder, "Clip(minValue, maxValue, x)", [](Operands& in) { return cntk::Clip(in[2], in[0], in[1], in.name); },
        form);
    DefinePlainNode(
        builder, "If(cond, thenVal, elseVal)",
        [](Operands& in) { return cntk::ElementSelect(in[0], in[1], in[2], in.name); }, form);

    builder.DefineNode("Softmax(z, axis = 0)", [](Call& call) {
        const auto make = [axis = call.Size("axis")](Operands& in) {
            return axis == 0 ? cntk::Softmax(in[0], in.name) : cntk::Softmax(in[0], StaticAxis(axis), in.name);
        };
        return NewNode(call, "Softmax", {NodeArgument(call, "z")}, make, form);
    });
    builder.DefineNode("Trace(node, say = '', logFrequency = 100, logFirst = 10, logGradientToo = false, "
                       "onlyUpToRow = 0, onlyUpToT = 0, format = {})",
                       [](Call& call) {
                           call.interpreter.Print(Diagnostic("warning", call.frame.position,
                                                             "Trace passes its input on, and prints nothing"));
                           const auto make = [](Operands& in) { return cntk::Alias(in[0], in.name); };
                           return NewNode(call, "Trace", {NodeArgument(call, "node")}, make, form);
                       });
}
} // namespace lockstep::brainscript
