// Nodes without fields, products and random nodes.
#include "Ops/Rules.h"
#include "Serialization/V1/Node.h"

namespace lockstep::v1
{
namespace
{
struct Renaming
{
    const wchar_t* operation;
    std::wstring_view opName;
};

// These nodes have the name and the operands of an operator.
// clang-format off
constexpr std::array SameName{
    L"Abs", L"Acos", L"Asin", L"Asinh", L"Atan", L"Atanh", L"Cosh", L"Exp", L"Floor", L"Log", L"Negate", L"Pass",
    L"Reciprocal", L"Sigmoid", L"StableSigmoid", L"Sin", L"Sinh", L"Sqrt", L"Tan", L"Tanh", L"StraightThrough",
    L"StopGradient", L"Softmax", L"LogSoftmax", L"Hardmax", L"Plus", L"LogPlus", L"Minus", L"Pow", L"ElementTimes",
    L"Equal", L"NotEqual", L"Less", L"LessEqual", L"Greater", L"GreaterEqual", L"CosDistance",
    L"CosDistanceWithNegativeSamples", L"LabelsToGraph", L"PackedIndex", L"ReconcileDynamicAxis"};
// clang-format on

// These differ only in name. The list includes older names that CNTK still reads.
constexpr auto SameOrder = std::to_array<Renaming>({
    {L"Cosine", L"Cos"},
    {L"RectifiedLinear", L"ReLU"},
    {L"ExponentialLinearUnit", L"ELU"},
    {L"SumElements", L"SumAll"},
    {L"ColumnElementTimes", L"ElementTimes"},
    {L"RowElementTimes", L"ElementTimes"},
    {L"Scale", L"ElementTimes"},
    {L"DiagTimes", L"ElementTimes"},
    {L"If", L"Select"},
    {L"ReconcileMBLayout", L"ReconcileDynamicAxis"},
});

// V1 has the labels or the indices first.
constexpr auto FirstTwoSwapped = std::to_array<Renaming>({
    {L"SquareError", L"SquaredError"},
    {L"CrossEntropyWithSoftmax", L"CrossEntropyWithSoftmax"},
    {L"ClassificationError", L"ClassificationError"},
    {L"ErrorPrediction", L"ClassificationError"},
    {L"Logistic", L"Logistic"},
    {L"LambdaRank", L"LambdaRank"},
    {L"NDCG1Eval", L"NDCG"},
    {L"GatherPacked", L"GatherPacked"},
});

Maker ReadProduct(const Fields& fields, bool isTransposed)
{
    const size_t outputRank = fields.version >= 3 ? fields.file.Size() : 1;
    const int mapRank = fields.version >= 12 ? fields.file.Int() : CNTK::TimesNoInferredInputRank;
    return [=](const Use& use) -> Variable {
        if (isTransposed)
            return TransposeTimes(use[0], use[1], outputRank, use.name);
        const NDShape left = use.Input(0).variable.Shape();
        const NDShape right = use.Input(1).variable.Shape();
        if (left.Rank() == 0 || right.Rank() == 0)
            return ElementTimes(use[0], use[1], use.name);

        // A matrix may take a whole image as one column.
        if (left.Rank() == 2 && outputRank == 1 && IsKnown(right) && left[1] != right[0])
            for (size_t rank = 2; rank <= right.Rank(); ++rank)
                if (const NDShape image = right.SubShape(0, rank); image.TotalSize() == left[1])
                    return Times(use.Reshaped(0, NDShape{left[0]}.AppendShape(image)), use[1], use.name);
        return Times(use[0], use[1], outputRank, mapRank, use.name);
    };
}

unsigned long ReadSeed(const Fields& fields)
{
    if (fields.version < 16)
        return CNTK::SentinelValueForAutoSelectRandomSeed;

    // Version 16 has an `unsigned long`, which on Windows is 4 bytes. The offset follows, and then the next node.
    const auto endsAfterTwelve = [&](const char* marker) { return fields.file.HasMarkerAt(12, marker); };
    const bool isShort =
        fields.version == 16 && (endsAfterTwelve("float") || endsAfterTwelve("double") || endsAfterTwelve("ENodeList"));
    const size_t seed = isShort ? fields.file.Read<uint32_t>() : fields.file.Size();
    fields.file.Size();
    return seed;
}

Maker ReadSampling(const Fields& fields, decltype(&CNTK::RandomSample) sample)
{
    const bool allowDuplicates = fields.file.Flag();
    const size_t count = fields.file.Size();
    const unsigned long seed = ReadSeed(fields);
    return [=](const Use& use) { return sample(use[0], count, allowDuplicates, seed, use.name); };
}

Maker ReadTrace(const Fields& fields)
{
    // What to log, how often, and in which format.
    Cursor& file = fields.file;
    file.Text();
    file.Take(8 + 8 + 1 + 1);
    file.Text();
    file.Take(2);
    for (int i = 0; i < 8; ++i)
        while (file.Read<char>() != '\0')
            continue;
    file.Take(8 + 8);
    return [](const Use& use) { return Alias(use[0], use.name); };
}
} // namespace

void AddPlainNodes(NodeReaders& readers)
{
    const auto add = [&](const wchar_t* operation, const Maker& make) {
        readers[operation] = [make](const Fields& /*fields*/) { return make; };
    };
    for (const wchar_t* opName : SameName)
        add(opName, [opName](const Use& use) { return Apply(opName, use.All(), {}, use.name); });
    for (const Renaming& each : SameOrder)
        add(each.operation, [opName = each.opName](const Use& use) { return Apply(opName, use.All(), {}, use.name); });
    for (const Renaming& each : FirstTwoSwapped)
        add(each.operation, [opName = each.opName](const Use& use) {
            std::vector<Variable> operands{use[1], use[0]};
            if (opName == L"ClassificationError" && use.node.inputs.size() == 3)
                operands.push_back(use.Reshaped(2, {1})); // topN, which V1 keeps as a matrix
            for (size_t i = operands.size(); i < use.node.inputs.size(); ++i)
                operands.push_back(use[i]);
            return Apply(opName, operands, {}, use.name);
        });
    add(L"Clip", [](const Use& use) { return Clip(use[2], use[0], use[1], use.name); });
    add(L"ScatterPacked",
        [](const Use& use) { return CNTK::Internal::ScatterPacked(use[2], use[1], use[0], use.name); });
    add(L"SumColumnElements",
        [](const Use& use) { return Reshape(ReduceSum(use[0], CNTK::Axis::AllStaticAxes()), {1}, use.name); });
    add(L"CrossEntropy", [](const Use& use) {
        return Negate(Apply(L"SumAll", {ElementTimes(use[0], Log(use[1]))}, {}, L""), use.name);
    });
    for (const wchar_t* operation : {L"PerDimMeanVarNormalization", L"PerDimMeanVarNormalizationNode"})
        add(operation, [](const Use& use) { return PerDimMeanVarianceNormalize(use[0], use[1], use[2], use.name); });
    for (const wchar_t* operation : {L"PerDimMeanVarDeNormalization", L"PerDimMeanVarDeNormalizationNode"})
        add(operation, [](const Use& use) { return Plus(ElementDivide(use[0], use[2]), use[1], use.name); });

    readers[L"Times"] = [](const Fields& fields) { return ReadProduct(fields, false); };
    readers[L"TransposeTimes"] = [](const Fields& fields) { return ReadProduct(fields, true); };
    readers[L"Trace"] = ReadTrace;
    readers[L"RandomSample"] = [](const Fields& fields) { return ReadSampling(fields, CNTK::RandomSample); };
    readers[L"RandomSampleInclusionFrequency"] = [](const Fields& fields) {
        return ReadSampling(fields, CNTK::RandomSampleInclusionFrequency);
    };
    // The dropout rate is a setting of the config's SGD block, so the model file lacks it.
    readers[L"Dropout"] = [](const Fields& fields) -> Maker {
        return [seed = ReadSeed(fields)](const Use& use) { return Dropout(use[0], 0, seed, use.name); };
    };
}
} // namespace lockstep::v1
