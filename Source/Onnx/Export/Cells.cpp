// The recurrences for which ONNX has operators of its own: OptimizedRNNStack, and a plain LSTM.
#include "Onnx/Export/Operators.h"
#include "Ops/Rules.h"

#include <algorithm>

namespace lockstep::onnx_export
{
namespace
{
// The inputs of ONNX's LSTM, GRU or RNN. They are floats, which is all that ONNX Runtime has these operators for.
struct Cells
{
    std::string op;
    Attributes attributes;
    Value inputWeights; // directions x (gates * hidden) x inputs
    Value stateWeights; // directions x (gates * hidden) x hidden
    Value biases;       // directions x (2 * gates * hidden)
    Tensors initialStates{};
};

// Cuts the first axis into equal blocks, and puts those in the given order.
Value InGateOrder(const Value& x, const Ints& order)
{
    const int64_t gates = std::ssize(order);
    const Value blocks = Replaced(x, 0, 1, {gates, x.Dim(0) / gates});
    return Merged(blocks.Apply("Gather", {x.builder->Vector(order)}, {}, blocks.dims), 0, 2);
}

Value RunCells(Cells cells, const Value& x)
{
    Builder& builder = *x.builder;
    const int64_t directions = cells.stateWeights.Dim(0);
    const int64_t hidden = cells.stateWeights.Dim(2);
    cells.attributes["hidden_size"] = hidden;
    Tensors inputs{builder.Add("Transpose", {Full(x).tensor}, {{"perm", Ints{1, 0, 2}}}), cells.inputWeights.tensor,
                   cells.stateWeights.tensor, cells.biases.tensor,
                   Cast(LengthsOf(builder, x.layout), Element::Int32).tensor};
    inputs.insert(inputs.end(), cells.initialStates.begin(), cells.initialStates.end());
    const Tensor states = builder.Add(cells.op, inputs, cells.attributes);
    const Tensor byBatch = builder.Add("Transpose", {states}, {{"perm", Ints{2, 0, 1, 3}}});
    return Merged({&builder, byBatch, x.element, {directions, hidden}, x.layout, Lead::Steps}, 0, 2);
}

// The parts of an LSTM whose four gates are slices of one sum.
struct LstmParts
{
    Term pastOutput;
    Term pastCell{};
    Ints gates{}; // The places of the input, output, forget and candidate gates in the sum.
    Term x{};
    Term inputWeights{};
    Term stateWeights{};
    std::vector<Term> biases{};
};

bool AddTerms(const Term& sum, size_t hidden, LstmParts& parts, int depth = 0)
{
    constexpr int deepest = 3;
    if (sum.Shape() != NDShape{4 * hidden})
        return false;
    if (sum->DynamicAxes().empty())
    {
        parts.biases.push_back(sum);
        return true;
    }
    if (sum.Is(L"Plus"))
        return depth < deepest && AddTerms(sum.Operand(L"Plus", 0), hidden, parts, depth + 1) &&
               AddTerms(sum.Operand(L"Plus", 1), hidden, parts, depth + 1);
    const Term weights = sum.Operand(L"Times", 0);
    const Term vector = sum.Operand(L"Times", 1);
    if (!weights || !weights->DynamicAxes().empty() || weights.Shape().Rank() != 2 || !IsKnown(weights.Shape()))
        return false;
    if (vector == parts.pastOutput)
        return !std::exchange(parts.stateWeights, weights);
    parts.x = vector;
    return vector.Shape().Rank() == 1 && !std::exchange(parts.inputWeights, weights);
}

// The gates are in ONNX's order, before their activations.
bool AddGates(const std::array<Term, 4>& gates, LstmParts& parts)
{
    const NDShape& shape = parts.pastOutput.Shape();
    const Term sum = gates[0].Operand(L"Slice");
    for (const Term& gate : gates)
    {
        if (gate.Operand(L"Slice") != sum || gate.Shape() != shape || gate.Attributes().Contains(L"axisVec") ||
            gate.Attributes().GetOrElse(L"sliceStrides", 1) != 1)
            return false;
        const int begin = gate.Attributes()[L"beginIndex"].Value<int>();
        if (begin < 0 || static_cast<size_t>(begin) % shape[0] != 0)
            return false;
        parts.gates.push_back(begin / static_cast<int64_t>(shape[0]));
    }
    return AddTerms(sum, shape[0], parts) && parts.inputWeights && parts.stateWeights;
}

Term BeforeSigmoid(const Term& gate)
{
    return gate.Operand(gate.Is(L"Sigmoid") ? L"Sigmoid" : L"StableSigmoid");
}

std::optional<LstmParts> PartsOfLstm(const Term& delay)
{
    const std::wstring& name = delay.Owner().OpName();
    const auto isPlainDelay = [&](const Term& term) {
        return std::abs(OffsetOf(term.Owner())) == 1 && !term.Operand(name, 1)->HasSequenceAxis() &&
               term.Shape() == delay.Shape() && term.Shape().Rank() == 1 && IsKnown(term.Shape());
    };
    for (const auto& [output, squashed] : delay.Operand(name).EitherWay(L"ElementTimes"))
        for (const auto& [kept, added] : squashed.Operand(L"Tanh").EitherWay(L"Plus"))
            for (const auto& [forget, pastCell] : kept.EitherWay(L"ElementTimes"))
                for (const auto& [input, candidate] : added.EitherWay(L"ElementTimes"))
                    if (LstmParts parts{delay, pastCell}; pastCell.Operand(name) == squashed.Operand(L"Tanh") &&
                                                          isPlainDelay(delay) && isPlainDelay(pastCell) &&
                                                          AddGates({BeforeSigmoid(input), BeforeSigmoid(output),
                                                                    BeforeSigmoid(forget), candidate.Operand(L"Tanh")},
                                                                   parts))
                        return parts;
    return std::nullopt;
}
} // namespace

std::optional<Pattern> FindLstm(const Term& delay)
{
    const std::optional<LstmParts> parts = delay->GetDataType() == DataType::Float ? PartsOfLstm(delay) : std::nullopt;
    if (!parts || parts->x->DynamicAxes() != delay->DynamicAxes())
        return std::nullopt;
    const std::wstring& name = delay.Owner().OpName();
    Pattern pattern{{parts->x.Value(), parts->inputWeights.Value(), parts->stateWeights.Value(),
                     delay.Operand(name, 1).Value(), parts->pastCell.Operand(name, 1).Value()},
                    {}};
    for (const Term& bias : parts->biases)
        pattern.operands.push_back(bias.Value());
    pattern.translate = [gates = parts->gates, isForward = OffsetOf(delay.Owner()) > 0](const Values& inputs) {
        const Value& x = inputs[0];
        const int64_t hidden = inputs[2].Dim(0);
        const auto arranged = [&](const Value& weights) {
            return Unsqueezed(InGateOrder(Transposed(weights, {1, 0}), gates), 0);
        };
        const auto state = [&](const Value& initial) {
            const Value each = Full(Along(Broadcast(initial, {hidden}), x.layout->batch));
            return x.builder->Add("Unsqueeze", {each.tensor, x.builder->Vector({0})});
        };
        const Value zeros = Broadcast(Number(x, 0), {4 * hidden});
        const Value bias = std::accumulate(inputs.begin() + 5, inputs.end(), zeros);
        return RunCells({"LSTM",
                         {{"direction", isForward ? "forward" : "reverse"}},
                         arranged(inputs[1]),
                         arranged(inputs[2]),
                         Unsqueezed(Concatenated({InGateOrder(bias, gates), zeros}, 0), 0),
                         {state(inputs[3]), state(inputs[4])}},
                        x);
    };
    return pattern;
}

// Ops/Sequences/RnnStack.cpp describes the order of the weights and of the gates.
Value TranslateRnnStack(const Use& use)
{
    const auto& cell = use.Attribute<std::wstring>(L"recurrentOp");
    const auto hidden = static_cast<int64_t>(use.Attribute<size_t>(L"hiddenSize"));
    const auto layers = static_cast<int64_t>(use.Attribute<size_t>(L"numLayers"));
    const size_t directions = use.Attribute<bool>(L"bidirectional") ? 2 : 1;
    const std::string op = cell == L"lstm" ? "LSTM" : cell == L"gru" ? "GRU" : "RNN";
    const Ints gates = op == "LSTM" ? Ints{0, 3, 1, 2} : op == "GRU" ? Ints{1, 0, 2} : Ints{0};
    const int64_t width = std::ssize(gates) * hidden;
    Attributes attributes{{"direction", directions == 2 ? "bidirectional" : "forward"}};
    if (op == "GRU")
        attributes["linear_before_reset"] = 1;
    if (op == "RNN")
        attributes["activations"] = std::vector<std::string>(directions, cell == L"rnnTanh" ? "Tanh" : "Relu");

    const Value weights = Merged(Cast(use.inputs[1], Element::Float), 0, use.inputs[1].Rank());
    int64_t nextMatrix = 0;
    int64_t nextBias = weights.Dim(0) - layers * static_cast<int64_t>(directions) * 2 * width;
    const auto take = [&](int64_t& next, int64_t columns) {
        const int64_t count = width * columns;
        next += count;
        const Value matrix = Reshaped(Sliced(weights, 0, next - count, next, 1, count), {width, columns});
        return Unsqueezed(InGateOrder(matrix, gates), 0);
    };
    Value x = WithPadding(AsSequences(Cast(use.inputs[0], Element::Float)), 0);
    for (int64_t layer = 0; layer < layers; ++layer)
    {
        Values ofInput;
        Values ofState;
        Values biases;
        for (size_t direction = 0; direction < directions; ++direction)
        {
            ofInput.push_back(take(nextMatrix, x.Dim(0)));
            ofState.push_back(take(nextMatrix, hidden));
            biases.push_back(Merged(Concatenated({take(nextBias, 1), take(nextBias, 1)}, 1), 1, 3));
        }
        x = RunCells({op, attributes, Concatenated(ofInput, 0), Concatenated(ofState, 0), Concatenated(biases, 0)}, x);
    }
    return Cast(IsSequence(use.inputs[0].layout) ? x : Squeezed(Unpacked(x), {0}), use.inputs[0].element);
}
} // namespace lockstep::onnx_export
