// ONNX's RNN, GRU and LSTM, as recurrences along a sequence axis.
#include "Onnx/Import/Node.h"

#include <algorithm>

namespace lockstep::importer
{
namespace
{
enum RecurrentInput : uint8_t
{
    Data,
    InputWeights,
    StateWeights,
    Biases,
    Lengths,
    InitialStates, // The hidden state, and then the cell of an LSTM.
    Peepholes = InitialStates + 2,
};

// One direction of a node. Its tensors are batch x steps x elements.
class Cell
{
public:
    Cell(Node& node, int64_t direction, const Tensor& x, std::vector<UnaryOperator> activations)
        : m_node(node), m_direction(direction), m_size(node[StateWeights].dims[2].Fixed()),
          m_activations(std::move(activations)), m_clip(node.Real("clip", 0)),
          m_projected(WithBias(ProductWithTransposed(x, Weights(InputWeights)), 0))
    {
    }

    Tensors Rnn(const Tensors& before) const { return {Activated(0, m_projected + OfState(before[0], 0, 1))}; }

    Tensors Gru(const Tensors& before) const
    {
        const Tensor& h = before[0];
        const Tensor gates = Activated(0, Gates(m_projected, 0, 2) + OfState(h, 0, 2));
        const Tensor reset = Gates(gates, 1);
        const bool resetsProduct = m_node.Int("linear_before_reset", 0) != 0;
        const Tensor recalled = resetsProduct ? reset * OfState(h, 2, 1) : OfState(reset * h, 2, 1);
        const Tensor candidate = Activated(1, Gates(m_projected, 2) + recalled);
        return {candidate + Gates(gates, 0) * (h - candidate)};
    }

    Tensors Lstm(const Tensors& before) const
    {
        m_node.Require("input_forget", 0);
        const Tensor sums = m_projected + OfState(before[0], 0, 4);
        const auto gate = [&](int64_t index, const Tensor& cell) {
            const Tensor sum = Gates(sums, index);
            return Activated(0, m_node.Has(Peepholes) ? sum + Gates(Weights(Peepholes), index) * cell : sum);
        };
        const Tensor kept = gate(2, before[1]) * before[1];
        const Tensor candidate = Activated(1, Gates(sums, 3));
        const Tensor cell = kept + gate(0, before[1]) * candidate;
        const Tensor output = gate(1, cell);
        return {output * Mapped(cell, m_activations[2]), cell};
    }

private:
    Tensor Weights(size_t input) const { return Picked(m_node[input], 0, m_direction); }

    Tensor Gates(const Tensor& x, int64_t first, int64_t count = 1) const
    {
        return Sliced(x, AxisIndex(-1, x.Rank()), first * m_size, count * m_size);
    }

    // The biases of the input's gates come first, and those of the state's follow.
    Tensor WithBias(const Tensor& x, int64_t firstGate) const
    {
        return m_node.Has(Biases) ? x + Gates(Weights(Biases), firstGate, x.dims.back().Fixed() / m_size) : x;
    }

    Tensor OfState(const Tensor& h, int64_t first, int64_t count) const
    {
        const Tensor weights = Weights(StateWeights);
        return WithBias(ProductWithTransposed(h, Sliced(weights, 0, first * m_size, count * m_size)),
                        weights.dims[0].Fixed() / m_size + first);
    }

    Tensor Activated(size_t function, const Tensor& x) const
    {
        return Mapped(m_clip > 0 ? Smaller(Larger(x, x.Scalar(-m_clip)), x.Scalar(m_clip)) : x,
                      m_activations[function]);
    }

    Node& m_node;
    int64_t m_direction;
    int64_t m_size;
    std::vector<UnaryOperator> m_activations;
    double m_clip;
    Tensor m_projected;
};

struct CellKind
{
    int64_t gates;
    size_t states;
    std::vector<UnaryOperator> activations;
    Tensors (Cell::*step)(const Tensors&) const;
};

std::vector<UnaryOperator> ActivationsOf(Node& node, const CellKind& kind, int64_t direction)
{
    const std::map<std::string, UnaryOperator> byName{{"Relu", CNTK::ReLU},
                                                      {"Sigmoid", CNTK::Sigmoid},
                                                      {"Softplus", CNTK::Softplus},
                                                      {"Softsign", CNTK::Softsign},
                                                      {"Tanh", CNTK::Tanh}};
    std::vector<UnaryOperator> functions = kind.activations;
    const onnx::AttributeProto* names = node.Find("activations", onnx::AttributeProto::STRINGS);
    for (size_t i = 0; names && i < functions.size(); ++i)
    {
        const auto index = static_cast<int>(static_cast<size_t>(direction) * functions.size() + i);
        const std::string name = index < names->strings_size() ? names->strings(index) : "";
        if (!byName.contains(name))
            ThrowInvalidArgument("the activation {} is not supported", Quoted(name));
        functions[i] = byName.at(name);
    }
    return functions;
}

// Gives steps that are a static axis a sequence axis for the length of one node.
class Timeline
{
public:
    explicit Timeline(const Tensor& x) : m_steps(x.dims[1]), m_sequence(x)
    {
        if (m_steps.Only(Symbol::Kind::Steps))
        {
            m_sequence = m_steps.IsPadded() ? Packed(x, 1) : x;
            return;
        }
        if (!m_steps.IsFixed() && !m_steps.Only(Symbol::Kind::Free))
            ThrowInvalidArgument("it steps along the dimension {}", Describe(m_steps));
        Variable view = Moved(x, 1, 0).WholeView(true);
        m_addsBatch = !view.HasBatchAxis() && !x.builder->batchInput;
        if (m_addsBatch)
            view = CNTK::ToBatch(Shaped(view, view.Shape().AppendShape({1})));
        else if (!view.HasBatchAxis() && x.builder->batchInput)
            view = CNTK::ReconcileDynamicAxes(view, *x.builder->batchInput);
        const Variable steps = CNTK::ToSequence(view, L"steps");
        m_sequence = x.With(steps, {x.dims[0], Dim(x.builder->NewSymbol(Symbol::Kind::Steps, steps)), x.dims[2]});
    }

    const Tensor& Sequence() const { return m_sequence; }

    /// Returns a result for each step to the axes of the operand.
    Tensor Restored(const Tensor& y) const
    {
        if (m_steps.Only(Symbol::Kind::Steps))
            return y;
        const Dims dims{m_steps, y.dims[0], y.dims[2]};
        const Variable unpacked = CNTK::Sequence::Unpack(y.WholeView(), 0, true);
        return Moved(y.With(Shaped(WithoutAddedBatch(unpacked), ShapeOf(dims)), dims), 0, 1);
    }

    /// Returns the first or the last step.
    Tensor End(const Tensor& y, bool isFirst) const
    {
        const Tensor end = Picked(y, 1, isFirst ? 0 : -1);
        return end.With(Shaped(WithoutAddedBatch(end.variable), ShapeOf(end.dims)));
    }

private:
    Variable WithoutAddedBatch(const Variable& x) const { return m_addsBatch ? Variable(CNTK::UnpackBatch(x)) : x; }

    Dim m_steps;
    Tensor m_sequence;
    bool m_addsBatch = false;
};

// Returns a batch x elements tensor, or a scalar.
Tensor InitialState(Node& node, size_t input, int64_t direction, size_t directionAxis, const Dims& dims)
{
    if (!node.Has(input))
        return node[Data].Scalar(0);
    const Tensor& given = node[input];
    if ((given.known || (given.stored && given.variable.IsConstant())) && Count(given.dims) != 0)
        if (const std::vector<double> values = given.Reals(); std::ranges::min(values) == std::ranges::max(values))
            return given.Scalar(values[0]);
    Tensor state = Picked(given, AxisIndex(static_cast<int64_t>(directionAxis), given.Rank()), direction);
    if (BroadcastDims({dims, state.dims}) != dims)
        ThrowInvalidArgument("the initial state {} does not fit {}", Describe(state.dims), Describe(dims));
    return state;
}

// Closes the loop of one direction, and returns its states at each step. Beyond a sequence's length they stay as they
// are.
Tensors Recurred(const Cell& cell, const CellKind& kind, const Tensor& like, const Tensors& initial, bool isBackward,
                 const std::optional<Tensor>& isValid)
{
    const std::vector<CNTK::Axis> axes = like.dims[1].Factors()[0].symbol->input.DynamicAxes();
    Tensors before;
    for (size_t i = 0; i < kind.states; ++i)
        before.push_back(like.With(CNTK::PlaceholderVariable(ShapeOf(like.dims), like.builder->Type(), L"", axes)));
    Tensors after = (cell.*kind.step)(before);

    Variables states;
    std::unordered_map<Variable, Variable> delays;
    for (size_t i = 0; i < kind.states; ++i)
    {
        if (after[i].dims != like.dims)
            ThrowInvalidArgument("its inputs do not fit the state {}", Describe(like.dims));
        states.push_back((isValid ? Selected(*isValid, after[i], before[i]) : after[i]).View(ShapeOf(like.dims)));
        const Variable start = initial[i].View();
        delays[before[i].variable] =
            isBackward ? CNTK::FutureValue(states[i], start) : CNTK::PastValue(states[i], start);
    }
    const Variables closed = CNTK::Combine(states)->ReplacePlaceholders(delays)->Outputs();
    for (size_t i = 0; i < kind.states; ++i)
        after[i] = like.With(closed[i]);
    return after;
}

// Returns the size of the state.
int64_t CheckWeights(Node& node, const CellKind& kind, int64_t directions)
{
    if (node[Data].Rank() != 3 || node[StateWeights].Rank() != 3 || node[StateWeights].dims[2] == 0)
        ThrowInvalidArgument("its input and its weights must have 3 axes");
    const int64_t size = node[StateWeights].dims[2].Fixed();
    node.Require("hidden_size", size);
    const std::map<size_t, Dims> wanted{{InputWeights, {directions, kind.gates * size, node[Data].dims[2]}},
                                        {StateWeights, {directions, kind.gates * size, size}},
                                        {Biases, {directions, 2 * kind.gates * size}}};
    for (const auto& [input, dims] : wanted)
        if (node.Has(input) && node[input].dims != dims)
            ThrowInvalidArgument("input {} is {}, but must be {}", input, Describe(node[input].dims), Describe(dims));
    return size;
}

Tensors ImportRecurrent(Node& node, const CellKind& kind)
{
    const std::string mode = node.Text("direction", "forward");
    if (mode != "forward" && mode != "reverse" && mode != "bidirectional")
        ThrowInvalidArgument("there is no direction {}", Quoted(mode));
    const int64_t directions = mode == "bidirectional" ? 2 : 1;
    const int64_t size = CheckWeights(node, kind, directions);
    const bool isBatchFirst = node.Int("layout", 0) != 0;
    const Timeline timeline(isBatchFirst ? node[Data] : Moved(node[Data], 0, 1));
    const Tensor x = timeline.Sequence().With(timeline.Sequence().WholeView());
    const Tensor like = x.WithDims({x.dims[0], x.dims[1], size});
    std::optional<Tensor> isValid;
    if (node.Has(Lengths))
        isValid = Less(Along(Iota(*x.builder, x.dims[1]), 1, 3), Along(node[Lengths], 0, 3));

    // Each output gets an axis for the directions.
    std::vector<Tensors> parts(1 + kind.states);
    const auto add = [&](size_t output, const Tensor& y) {
        parts[output].push_back(y.WithDims(Part(y.dims, 0, y.Rank() - 1) + Dims{1, size}));
    };
    for (int64_t direction = 0; direction < directions; ++direction)
    {
        const bool isBackward = mode == "reverse" || direction == 1;
        Tensors initial;
        for (size_t i = 0; i < kind.states; ++i)
            initial.push_back(
                InitialState(node, InitialStates + i, direction, isBatchFirst ? 1 : 0, {x.dims[0], size}));
        const Cell cell(node, direction, x, ActivationsOf(node, kind, direction));
        const Tensors states = Recurred(cell, kind, like, initial, isBackward, isValid);
        add(0, timeline.Restored(isValid ? Selected(*isValid, states[0], x.Scalar(0)) : states[0]));
        for (size_t i = 0; i < kind.states; ++i)
            add(1 + i, timeline.End(states[i], isBackward));
    }

    Tensors outputs;
    for (const Tensors& part : parts)
    {
        const Tensor joined = Concatenated(part, part[0].Rank() - 2);
        outputs.push_back(isBatchFirst ? joined : Moved(joined, 0, joined.Rank() - 2));
    }
    return outputs;
}

Operator Recurrent(const CellKind& kind)
{
    return [=](Node& node) { return ImportRecurrent(node, kind); };
}
} // namespace

Operators RecurrentOperators()
{
    return {
        {"GRU", Recurrent({3, 1, {CNTK::Sigmoid, CNTK::Tanh}, &Cell::Gru})},
        {"LSTM", Recurrent({4, 2, {CNTK::Sigmoid, CNTK::Tanh, CNTK::Tanh}, &Cell::Lstm})},
        {"RNN", Recurrent({1, 1, {CNTK::Tanh}, &Cell::Rnn})},
    };
}
} // namespace lockstep::importer
