// Nodes that work element by element, and others whose result has the shape of their input.
#include "BrainScript/Library/NodeLibrary.h"
#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
namespace
{
// BrainScript offers each elementwise operator of the library under the name of its C++ function, unless CNTK calls it
// something else. The names of the arguments matter too, because the names of inner nodes are made from them.
std::string SignatureOf(const cntk::Internal::ElementwiseOperator& op)
{
    // clang-format off
    static const std::map<std::wstring, std::string> inCntk{
        {L"Acos", "Acos(x)"}, {L"Asin", "Asin(x)"}, {L"Asinh", "Asinh(x)"}, {L"Atanh", "Atanh(x)"},
        {L"Cos", "Cosine(x)"}, {L"Cosh", "Cosh(x)"}, {L"ElementSelect", "If(cond, thenVal, elseVal)"},
        {L"LogAddExp", "LogPlus(leftMatrix, rightMatrix)"}, {L"Negate", "Negate(input)"}, {L"Pow", "_Pow(_, y)"},
        {L"Reciprocal", "Reciprocal(z)"}, {L"ReLU", "RectifiedLinear(_)"}, {L"Sin", "Sin(z)"}, {L"Sinh", "Sinh(x)"},
        {L"Sqrt", "Sqrt(z)"}, {L"StopGradient", "StopGradient(input)"}, {L"Tanh", "Tanh(z)"}};
    // clang-format on
    constexpr std::array arguments{"(_)", "(_, y)", "(_, y, z)"};
    const auto found = inCntk.find(op.functionName);
    return found != inCntk.end() ? found->second : Narrow(op.functionName) + arguments.at(op.operandCount - 1);
}

// A parameter or constant is made, and gets its uid, when it is first asked for. So this order shows in saved models.
std::vector<cntk::Variable> MadeLastToFirst(Operands& in)
{
    for (size_t i = in.Count(); i-- > 0;)
        in[i];
    return in.All();
}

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
    for (const cntk::Internal::ElementwiseOperator& op : cntk::Internal::ElementwiseOperators())
        DefinePlainNode(
            builder, SignatureOf(op), [apply = op.apply](Operands& in) { return apply(MadeLastToFirst(in), in.name); },
            form);

    // This replaces the Clip above, because BrainScript takes the bounds first.
    DefinePlainNode(
        builder, "Clip(minValue, maxValue, x)", [](Operands& in) { return cntk::Clip(in[2], in[0], in[1], in.name); },
        form);

    // The remaining nodes are not elementwise primitives of the library.
    const auto defineUnary = [&](const char* signature,
                                 cntk::FunctionPtr (*apply)(const cntk::Variable&, const std::wstring&)) {
        DefinePlainNode(builder, signature, [apply](Operands& in) { return apply(in[0], in.name); }, form);
    };
    defineUnary("Cast(node)", cntk::Alias);
    defineUnary("Ceil(_)", cntk::Ceil);
    defineUnary("Dropout(_)", DropoutAtRateZero);
    defineUnary("Hardmax(z)", cntk::Hardmax);
    defineUnary("LogSoftmax(z)", LogSoftmaxOfSample);
    defineUnary("Pass(_)", cntk::Alias);
    defineUnary("Round(_)", cntk::Round);
    DefinePlainNode(
        builder, "ElementDivide(_, y)", [](Operands& in) { return cntk::ElementDivide(in[0], in[1], in.name); }, form);
    DefinePlainNode(builder, "_Or(_, y)", [](Operands& in) { return cntk::ElementOr(in[0], in[1], in.name); }, form);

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
