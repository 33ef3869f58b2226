// The recurrences for which ONNX has operators of its own: OptimizedRNNStack, and a plain LSTM or GRU.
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

// Some consecutive outputs of the product of `weights` and `vector`. Without a vector, the weights are a bias.
struct Summand
{
    Term weights;
    Term vector;
    int64_t first;
};

using Gate = std::vector<Summand>;

// Reads the elements of `sum` from `first` on as a sum of products and biases, which may be sliced from wider ones.
bool AddSummands(const Term& sum, int64_t first, Gate& gate, int depth = 0)
{
    constexpr int deepest = 5;
    if (!sum || depth > deepest || sum.Shape().Rank() != 1 || !IsKnown(sum.Shape()))
        return false;
    if (sum.Is(L"Slice") && !sum.Attributes().Contains(L"axisVec"))
    {
        const int begin = sum.Attributes()[L"beginIndex"].Value<int>();
        return begin >= 0 && sum.Attributes().GetOrElse(L"sliceStrides", 1) == 1 &&
               AddSummands(sum.Operand(L"Slice"), first + begin, gate, depth + 1);
    }
    if (sum.Is(L"Plus"))
        return std::ranges::all_of(sum.EitherWay(L"Plus"), [&](const std::pair<Term, Term>& terms) {
            return terms.first.Shape() == sum.Shape() && AddSummands(terms.first, first, gate, depth + 1);
        });
    const bool isBias = sum->DynamicAxes().empty();
    const Term weights = isBias ? sum : sum.Operand(L"Times", 0);
    gate.push_back({weights, isBias ? Term() : sum.Operand(L"Times", 1), first});
    return isBias || (weights && weights->DynamicAxes().empty() && weights.Shape().Rank() == 2 &&
                      IsKnown(weights.Shape()) && gate.back().vector.Shape().Rank() == 1);
}

Term BeforeSigmoid(const Term& gate)
{
    return gate.Operand(gate.Is(L"Sigmoid") ? L"Sigmoid" : L"StableSigmoid");
}

Term InitialState(const Term& delay)
{
    return delay.Operand(delay.Owner().OpName(), 1);
}

// A recurrence, as far as its formula goes.
struct CellFormula
{
    std::string op;
    std::vector<Term> delays;                 // That of the output comes first.
    std::vector<std::pair<Term, Term>> gates; // In ONNX's order: each sum, and the state that it multiplies.
};

std::optional<CellFormula> AsLstm(const Term& delay, const Term& next)
{
    for (const auto& [output, squashed] : next.EitherWay(L"ElementTimes"))
        for (const auto& [kept, added] : squashed.Operand(L"Tanh").EitherWay(L"Plus"))
            for (const auto& [forget, pastCell] : kept.EitherWay(L"ElementTimes"))
                for (const auto& [input, candidate] : added.EitherWay(L"ElementTimes"))
                    if (pastCell.Operand(delay.Owner().OpName()) == squashed.Operand(L"Tanh") && candidate.Is(L"Tanh"))
                        return CellFormula{"LSTM",
                                           {delay, pastCell},
                                           {{BeforeSigmoid(input), delay},
                                            {BeforeSigmoid(output), delay},
                                            {BeforeSigmoid(forget), delay},
                                            {candidate.Operand(L"Tanh"), delay}}};
    return std::nullopt;
}

// Reads `next` as candidate + update * (delay - candidate), or as (1 - update) * candidate + update * delay, and
// returns the update and the candidate.
std::pair<Term, Term> AsInterpolation(const Term& delay, const Term& next)
{
    for (const auto& [fresh, old] : next.EitherWay(L"Plus"))
        for (const auto& [update, kept] : old.EitherWay(L"ElementTimes"))
        {
            if (kept.Operand(L"Minus", 0) == delay && kept.Operand(L"Minus", 1) == fresh)
                return {update, fresh};
            for (const auto& [rest, candidate] : fresh.EitherWay(L"ElementTimes"))
                if (kept == delay && rest.Operand(L"Minus", 0).Number() == 1.0 && rest.Operand(L"Minus", 1) == update)
                    return {update, candidate};
        }
    return {};
}

std::optional<CellFormula> AsGru(const Term& delay, const Term& next)
{
    const auto [update, candidate] = AsInterpolation(delay, next);
    const Term sum = candidate.Operand(L"Tanh");
    Gate summands;
    for (const Summand& summand : AddSummands(sum, 0, summands) ? summands : Gate())
        for (const auto& [reset, state] : summand.vector.EitherWay(L"ElementTimes"))
            if (state == delay)
                return CellFormula{
                    "GRU",
                    {delay},
                    {{BeforeSigmoid(update), delay}, {BeforeSigmoid(reset), delay}, {sum, summand.vector}}};
    return std::nullopt;
}

// Where the weights of the gates lie among a pattern's operands.
struct GateWeights
{
    struct Block
    {
        size_t operand;
        int64_t first;
    };

    std::vector<Block> ofInput;
    std::vector<Block> ofState;
    std::vector<std::vector<Block>> biases;
};

// The inputs begin with the initial states, and end with the sequence.
Value RunFormula(const std::string& op, const GateWeights& weights, int64_t hidden, bool isForward,
                 const Values& inputs)
{
    const Value& x = inputs.back();
    const auto block = [&](const GateWeights::Block& place) {
        const Value& whole = inputs[place.operand];
        return Sliced(whole, whole.Rank() - 1, place.first, place.first + hidden, 1, hidden);
    };
    const auto matrix = [&](const std::vector<GateWeights::Block>& places) {
        Values blocks;
        std::ranges::transform(places, std::back_inserter(blocks), block);
        return Unsqueezed(Transposed(Concatenated(blocks, 1), {1, 0}), 0);
    };
    Values biases(2 * weights.biases.size(), Broadcast(Number(x, 0), {hidden}));
    for (size_t gate = 0; gate < weights.biases.size(); ++gate)
        for (const GateWeights::Block& place : weights.biases[gate])
            biases[gate] = biases[gate] + block(place);
    Cells cells{op,
                {{"direction", isForward ? "forward" : "reverse"}},
                matrix(weights.ofInput),
                matrix(weights.ofState),
                Unsqueezed(Concatenated(biases, 0), 0)};
    for (const Value& initial : std::span(inputs).first(op == "LSTM" ? 2 : 1))
    {
        const Value each = Full(Along(Broadcast(initial, {hidden}), x.layout->batch));
        cells.initialStates.push_back(x.builder->Add("Unsqueeze", {each.tensor, x.builder->Vector({0})}));
    }
    return RunCells(std::move(cells), x);
}
} // namespace

std::optional<Pattern> FindCell(const Term& delay)
{
    const Term next = delay.Operand(delay.Owner().OpName());
    std::optional<CellFormula> formula = AsLstm(delay, next);
    formula = formula ? formula : AsGru(delay, next);
    const NDShape& shape = delay.Shape();
    if (!formula || delay->GetDataType() != DataType::Float)
        return std::nullopt;

    std::vector<FlatGraph::Value> operands;
    for (const Term& state : formula->delays)
    {
        if (std::abs(OffsetOf(state.Owner())) != 1 || InitialState(state)->HasSequenceAxis() || state.Shape() != shape)
            return std::nullopt;
        operands.push_back(InitialState(state).Value());
    }
    GateWeights weights;
    Term x;
    for (const auto& [sum, state] : formula->gates)
    {
        Gate gate;
        if (!AddSummands(sum, 0, gate) || sum.Shape() != shape)
            return std::nullopt;
        weights.biases.emplace_back();
        for (const Summand& summand : gate)
        {
            const bool isOfInput = summand.vector && summand.vector != state;
            if (isOfInput && x && summand.vector != x)
                return std::nullopt;
            x = isOfInput ? summand.vector : x;
            auto& blocks = isOfInput ? weights.ofInput : summand.vector ? weights.ofState : weights.biases.back();
            blocks.push_back({operands.size(), summand.first});
            operands.push_back(summand.weights.Value());
        }
        if (weights.ofInput.size() != weights.biases.size() || weights.ofState.size() != weights.biases.size())
            return std::nullopt;
    }
    if (x->DynamicAxes() != delay->DynamicAxes())
        return std::nullopt;
    operands.push_back(x.Value());
    return Pattern{operands, std::bind_front(RunFormula, formula->op, weights, static_cast<int64_t>(shape[0]),
                                             OffsetOf(delay.Owner()) > 0)};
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
