// Drawing classes at random by their weights, and the NCE loss, which is built on that.
#include "Base/Arithmetic.h"
#include "Ops/Rules.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
size_t DrawCount(const OpUse& use)
{
    const NDShape& weights = use.Shape(0);
    if (weights.Rank() == 0 || (IsKnown(weights) && weights.TotalSize() != weights[0]))
        use.Refuse("the weights must be a vector");
    const size_t draws = UsableSize(use, use.Attribute<size_t>(L"numSamples"), "the number of samples");
    if (!use.Attribute<bool>(L"allowDuplicates") && draws >= weights[0])
        use.Refuse(fmt::format("without duplicates, the {} samples must be fewer than the classes", draws));
    return draws;
}

ir::Expr Weights(const Lowered& use)
{
    return Detached(Reshaped(use.inputs[0], {use.Shape(0)[0]}));
}

// Each draw is an exponential race, as in LowerSample. So that a draw does not need a random number for every class,
// the classes form a tree of groups: a group is drawn by its summed weights, and then a class within that group.
ir::Expr DrawsWithDuplicates(const Lowered& use, ir::Expr weights, size_t draws, uint64_t level = 0)
{
    constexpr size_t groupSize = 32;
    const auto winners = [&](ir::Expr rates) {
        const ir::Type race = use.result.WithDims({draws, rates.GetDims().back()});
        const ir::Expr indices = IndexOfLargest(rates / Exponential(use, race.dims, level),
                                                Coordinates(use.graph, race, 1), race.WithDims({draws, 1}));
        return Converted(indices, DataType::Double);
    };
    const size_t classes = weights.GetDims()[0];
    if (classes <= groupSize)
        return winners(weights);

    const size_t groups = CeilDivide(classes, groupSize);
    const ir::Expr table = Reshaped(Padded(weights, 0, 0, groups * groupSize - classes), {1, groups, groupSize});
    const ir::Expr sums = Reshaped(SumTo(table, table.GetType().WithDims({1, groups, 1})), {groups});
    const ir::Expr group = DrawsWithDuplicates(use, sums, draws, level + 1);
    const ir::Expr members = Reshaped(Gathered(table, Reshaped(group, {1, draws})), {draws, groupSize});
    return group * Number(group, groupSize) + winners(members);
}

// An exponential race: each class arrives after an exponentially distributed time, whose rate is the class's weight.
// The first class to arrive is a weighted draw, and the first k are k draws without duplicates.
ir::Expr LowerSample(const Lowered& use)
{
    const ir::Expr weights = Weights(use);
    const size_t draws = DrawCount(use);
    const ir::Expr drawn = use.Attribute<bool>(L"allowDuplicates")
                               ? DrawsWithDuplicates(use, weights, draws)
                               : PlacesOfLargest(weights / Exponential(use, weights.GetDims()), draws);
    const ir::Expr dense =
        IsEqual(Coordinates(use.graph, use.result, 1), Reshaped(Converted(drawn, use.result.element), {draws, 1}));
    use.context.Sparse().AddOneHot(dense, drawn);
    return dense;
}

// The expected number of times that each class is drawn. Without duplicates, a class is included unless each of n tries
// misses it. Newton's method finds the n for which the frequencies add up to the number of draws.
ir::Expr LowerInclusionFrequency(const Lowered& use)
{
    const ir::Expr weights = Converted(Weights(use), DataType::Double);
    const ir::Expr probabilities = weights / SumOfSample(weights);
    const ir::Expr draws = Number(weights, static_cast<double>(DrawCount(use)));
    if (use.Attribute<bool>(L"allowDuplicates"))
        return Converted(probabilities * draws, use.result.element);

    const ir::Expr one = Number(weights, 1);
    const ir::Expr logMiss = ir::Map(ElementOp::ClippedLog, {one - probabilities});
    ir::Expr tries = Broadcast(draws, weights.GetType().WithDims({}));
    ir::Expr missed = ir::Map(ElementOp::Exp, {tries * logMiss});
    constexpr int rounds = 24;
    for (int round = 0; round < rounds; ++round)
    {
        const ir::Expr slope = Number(weights, 1e-30) - SumOfSample(missed * logMiss);
        const ir::Expr step = (draws - SumOfSample(one - missed)) / slope;
        tries = tries + ir::Map(ElementOp::Relu, {step});
        missed = ir::Map(ElementOp::Exp, {tries * logMiss});
    }
    return Converted(one - missed, use.result.element);
}

const Definition sample({.name = L"RandomSample",
                         .outputShape =
                             [](const OpUse& use) {
                                 const size_t draws = DrawCount(use);
                                 return NDShape{use.Shape(0)[0], draws};
                             },
                         .lower = LowerSample,
                         .normalize = SupplySeed});

const Definition frequency({.name = L"RandomSampleInclusionFrequency",
                            .outputShape =
                                [](const OpUse& use) {
                                    DrawCount(use);
                                    return use.Shape(0);
                                },
                            .lower = LowerInclusionFrequency,
                            .normalize = SupplySeed});

void RequireShape(const char* what, const Variable& operand, const NDShape& expected)
{
    const NDShape& shape = operand.Shape();
    const auto fits = [](size_t a, size_t b) { return a == b || IsOpen(a) || IsOpen(b); };
    if (!shape.IsUnknown() && !std::ranges::equal(shape.Dimensions(), expected.Dimensions(), fits))
        ThrowInvalidArgument("NCELoss: the {} must have the shape {}, but are {}", what, Describe(expected),
                             Describe(operand));
}

// Evaluates a function of constants, and returns its value as a new constant.
Constant EvaluatedConstant(const Variable& result, const DeviceDescriptor& device, const std::wstring& name)
{
    std::unordered_map<Variable, ValuePtr> outputs{{result, nullptr}};
    Combine({result})->Evaluate(std::unordered_map<Variable, ValuePtr>(), outputs, device);
    return Constant(outputs.at(result)->Data(), name);
}
} // namespace

FunctionPtr RandomSample(const Variable& operand, size_t numSamples, bool allowDuplicates, unsigned long seed,
                         const std::wstring& name)
{
    return Apply(L"RandomSample", {operand},
                 Seeded(AttributesOf(L"numSamples", numSamples, L"allowDuplicates", allowDuplicates), seed), name);
}

FunctionPtr RandomSampleInclusionFrequency(const Variable& operand, size_t numSamples, bool allowDuplicates,
                                           unsigned long seed, const std::wstring& name)
{
    return Apply(L"RandomSampleInclusionFrequency", {operand},
                 Seeded(AttributesOf(L"numSamples", numSamples, L"allowDuplicates", allowDuplicates), seed), name);
}

FunctionPtr NCELoss(const Variable& weights, const Variable& biases, const Variable& inputs, const Variable& labels,
                    const Constant& noiseWeights, size_t numSamples, bool allowDuplicates, unsigned long seed,
                    const std::wstring& name)
{
    const NDShape vector{NDShape::InferredDimension};
    RequireShape("noise weights", noiseWeights, vector);
    RequireShape("inputs", inputs, vector);
    const size_t classes = noiseWeights.Shape()[0];
    const size_t width = inputs.Shape().IsUnknown() ? NDShape::InferredDimension : inputs.Shape()[0];
    RequireShape("weights", weights, {width, classes});
    RequireShape("biases", biases, {1, classes});
    RequireShape("labels", labels, {classes});
    if (weights.Shape().HasInferredDimension() && !IsOpen(width))
        Plus(weights, PlaceholderVariable({width, classes}, std::vector<Axis>()))->Output(); // Infers their shape.

    const DeviceDescriptor device = noiseWeights.Value()->Device();
    const Axis& all = Axis::AllStaticAxes();
    const Constant draws = Constant::Scalar(static_cast<float>(numSamples));
    const Constant noise =
        EvaluatedConstant(ElementDivide(noiseWeights, ReduceSum(noiseWeights, all)), device, L"noise");
    const Variable prior = ElementTimes(noise, draws);
    const Constant logPrior = EvaluatedConstant(Reshape(Log(prior), {1, classes}), device, L"logNoisePrior");
    const Constant priorEntropy =
        EvaluatedConstant(ReduceSum(ElementTimes(prior, Log(prior)), all), device, L"noisePriorEntropy");
    const Constant importance = EvaluatedConstant(
        ElementDivide(noise, RandomSampleInclusionFrequency(noise, numSamples, allowDuplicates, seed)), device,
        L"importanceWeights");

    return ApplyBlock(L"NCE", {inputs, labels}, {}, name, [&](const Operands& x) {
        const Variable drawn = RandomSample(noise, numSamples, allowDuplicates, seed, L"negativeSamples");
        const Variable wrong = Plus(TransposeTimes(Times(weights, drawn, L"negativeWeights"), x[0]),
                                    Reshape(Times(biases, drawn, L"negativeBiases"), vector), L"negativeLogits");
        const Variable ofDraws = ElementTimes(TransposeTimes(drawn, importance, L"sampledImportanceWeights"),
                                              LogAddExp(wrong, Reshape(Times(logPrior, drawn), vector)));
        const Variable ofNoise = ElementTimes(draws, ReduceSum(ofDraws, all)) - priorEntropy;

        const Variable right = Plus(ReduceSum(ElementTimes(x[0], Times(weights, x[1], L"positiveWeights")), all),
                                    Reshape(Times(biases, x[1], L"positiveBiases"), NDShape()), L"positiveLogits");
        return Minus(LogAddExp(right, Reshape(Times(logPrior, x[1]), NDShape())), right, L"lossOnPositives") + ofNoise;
    });
}
} // namespace CNTK
