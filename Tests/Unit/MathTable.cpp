// The operator table's cases for operators without sliding windows. Each kernel must be compiled on the GPU, which is
// slow, so one case combines several operators.
#include "OperatorTable.h"

#include <set>

namespace support
{
namespace
{
using Unary = FunctionPtr (*)(const Variable&, const std::wstring&);
using Binary = FunctionPtr (*)(const Variable&, const Variable&, const std::wstring&);
using Ints = std::vector<int>;

Variable Number(double value)
{
    return Constant::Scalar(value);
}

// Adds the terms with different weights, so that errors in two terms cannot cancel.
FunctionPtr Blend(const std::vector<Variable>& terms)
{
    FunctionPtr blend = Alias(terms.front());
    for (size_t i = 1; i < terms.size(); ++i)
        blend = blend + ElementTimes(terms[i], Number(1 + 0.125 * static_cast<double>(i)));
    return blend;
}

FunctionPtr Each(const Variable& x, std::initializer_list<Unary> operators)
{
    std::vector<Variable> terms;
    for (const Unary op : operators)
        terms.emplace_back(op(x, L""));
    return Blend(terms);
}

FunctionPtr Each(const Variable& a, const Variable& b, std::initializer_list<Binary> operators)
{
    std::vector<Variable> terms;
    for (const Binary op : operators)
        terms.emplace_back(op(a, b, L""));
    return Blend(terms);
}

// Returns indices from -1 to `count`, which includes one invalid index at each end.
Variable Indices(Leaves& in, const NDShape& shape, size_t count, size_t samples = 3)
{
    const double half = static_cast<double>(count) / 2;
    return Floor(ElementTimes(in.Input(shape, samples), Number(half + 1)) + Number(half));
}

// A new elementwise operator is tested here without an edit, provided that it is defined between 1/8 and 7/8.
FunctionPtr EveryElementwiseOperator(Leaves& in)
{
    // The gradients of these are by design not the derivatives of their values. Other cases cover them.
    const std::set<std::wstring> skipped{L"Clip", L"StopGradient", L"StraightThrough"};
    const auto operand = [&]() -> Variable { return ElementTimes(in.Input({7}), Number(0.375)) + Number(0.5); };
    const std::vector operands{operand(), operand(), operand()};
    std::vector<Variable> terms;
    for (const Internal::ElementwiseOperator& op : Internal::ElementwiseOperators())
        if (!skipped.contains(op.opName))
            terms.emplace_back(op.apply({operands.data(), operands.data() + op.operandCount}, L""));
    return Blend(terms);
}

FunctionPtr Trigonometry(Leaves& in)
{
    const Variable x = ElementTimes(in.Input({19}), Number(0.875));
    return Each(x, {Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Atanh});
}

FunctionPtr Arithmetic(Leaves& in)
{
    const Variable a = in.Input({5, 1}) + Number(1.5);
    const Variable b = in.Weights({1, 4}) + Number(1.5);
    return Blend({Each(a, b, {Pow, LogAddExp, ElementDivide, ElementMax, ElementMin}), Mean({a, b, a}),
                  Each(Sum({a, b}), {Exp, Log, Sqrt, Reciprocal, Square})});
}

FunctionPtr Activations(Leaves& in)
{
    const Variable x = ElementTimes(in.Input({5, 4}), Number(3));
    const Variable slopes = in.Weights({5});
    return Blend({Each(x, {Abs, ELU, Softplus, Softsign, Round, Ceil}), SELU(x), ELU(x, 0.5), LeakyReLU(x, 0.25),
                  PReLU(slopes, x), HardSigmoid(x, 0.25F, 0.5F), Clip(x, Number(-1), Number(2))});
}

FunctionPtr Logic(Leaves& in)
{
    const Variable x = in.Input({23});
    const Variable a = Round(x);
    const Variable b = Round(in.Input({23}));
    return ElementTimes(
        x, Each(a, b, {Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, ElementAnd, ElementOr, ElementXor}) +
               ElementNot(a));
}

FunctionPtr AlongAxes(const Variable& x, const std::vector<Axis>& axes)
{
    const Variable nearOne = ElementTimes(x, Number(0.25)) + Number(1);
    return Blend({ReduceMean(x, axes), ReduceMax(x, axes), ReduceMin(x, axes), ReduceLogSum(x, axes),
                  ReduceProd(nearOne, axes)});
}

FunctionPtr Norms(Leaves& in)
{
    const Variable x = in.Input({4, 3, 2});
    return Blend({LogSoftmax(x, Axis(1)), ReduceL1(x, {Axis(1)}), ReduceL2(x, {Axis(2)}, false)});
}

FunctionPtr Largest(Leaves& in)
{
    const Variable x = in.Input({5, 3});
    const Variable tied = Round(x);
    return ElementTimes(x, Blend({Argmax(tied, Axis(0)), Argmin(tied, Axis(1)), Hardmax(tied)}));
}

FunctionPtr Slices(Leaves& in)
{
    const Variable x = in.Input({7, 5, 4}, 70);
    return Slice(x, {Axis(0), Axis(1), Axis(-1)}, {1, 0, -3}, {0, 4, -1}, Ints{-2, 3, 1});
}

FunctionPtr Splices(Leaves& in)
{
    const Variable x = in.Input({2, 3});
    const Variable wide = Splice({x, in.Weights({1, 3}), x}, Axis(0));
    return Splice({wide, Transpose(in.Input({3, 5}))}, Axis(2));
}

FunctionPtr EveryPad(Leaves& in)
{
    using enum PaddingMode;
    const Variable mirrored = Pad(Pad(in.Input({3, 2}), REFLECTPAD, {2, 0}, {1, 1}), SYMMETRICPAD, {0, 3}, {2, 0});
    return Pad(Pad(mirrored, CONSTANTPAD, {1, 0}, {0, 2}), CONSTANTPAD, {0, 0}, {2, 0}, 0.5);
}

FunctionPtr Embedding(Leaves& in)
{
    const Variable table = in.Weights({37, 300});
    return GatherOp(Indices(in, {7}, 300, 61), table);
}

FunctionPtr GatherPerSample(Leaves& in)
{
    const Variable indices = Indices(in, {6}, 4);
    return GatherOp(indices, in.Input({4, 3}), Axis(0)) + OneHotOp(indices, 3, false, Axis(1));
}

FunctionPtr Top(Leaves& in)
{
    const Variable x = in.Input({3, 101}, 60);
    const FunctionPtr ofTies = TopK(Round(x), 5, Axis(1));
    return ElementTimes(TopK(x, 5, Axis(1))->Outputs()[0], ofTies->Outputs()[1] + Number(1));
}

FunctionPtr Cosines(Leaves& in)
{
    const Variable a = in.Input({6}, 5);
    const Variable b = in.Input({6}, 5);
    return CosineDistanceWithNegativeSamples(a, b, 2, 6) + CosineDistance(a, in.Weights({6}));
}

FunctionPtr Draws(Leaves& in)
{
    const Variable x = in.Input({21});
    const Variable weights = Abs(StopGradient(Constant(ViewOf(x.GetDataType(), {21}, RandomNumbers(21, 7)))));
    return ElementTimes(x, Blend({UniformRandomLike(x, -1, 2, 1), NormalRandomLike(x, 1, 2, 2),
                                  GumbelRandomLike(x, 0, 1, 3), BernoulliRandom({21}, x.GetDataType(), 0.5, 4),
                                  RandomSample(weights, 2, true, 5), RandomSample(weights, 2, false, 6)}));
}

FunctionPtr Probabilities(Leaves& in)
{
    const Variable predicted = Sigmoid(in.Input({4}, 9));
    const Variable labels = in.Labels({4}, 9);
    return BinaryCrossEntropy(predicted, labels) + ClassificationError(predicted, labels, size_t{2});
}

FunctionPtr Estimators(Leaves& in)
{
    const Variable x = ElementTimes(in.Input({40}), Number(2));
    return Blend(
        {StraightThrough(x), ElementTimes(StopGradient(x), x), Cast(Cast(x, DataType::Float16), x.GetDataType())});
}

FunctionPtr Ranking(Leaves& in)
{
    const Variable scores = in.Input({1}, 17);
    const Variable gains = Floor(in.Input({1}, 17) + Number(2));
    const Variable groups = Floor(in.Input({1}, 17) + Number(0.5));
    return LambdaRank(scores, gains, groups) + NDCGAt1(scores, gains, groups);
}
} // namespace

std::vector<OperatorCase> MathCases()
{
    return {
        {"every_elementwise_operator", EveryElementwiseOperator},
        {"trigonometry", Trigonometry},
        {"arithmetic", Arithmetic},
        {"activations", Activations},
        {"logic", Logic},
        {"reductions_across_memory", [](Leaves& in) { return AlongAxes(in.Input({5, 3, 2}), {Axis(1)}); }},
        {"reductions_of_everything", [](Leaves& in) { return AlongAxes(in.Ragged({7}), {Axis::AllAxes()}); }},
        {"norms", Norms},
        {"largest", Largest},
        {"slices", Slices},
        {"splices", Splices},
        {"pads", EveryPad},
        {"embedding", Embedding},
        {"gather_per_sample", GatherPerSample},
        {"top_k", Top},
        {"cosines", Cosines},
        {"draws", Draws},
        {"probabilities", Probabilities},
        {"estimators", Estimators, false},
        {"ranking", Ranking, false},
    };
}
} // namespace support
