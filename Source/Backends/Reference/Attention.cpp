// Attention and its gradient, one query and one head at a time.
#include "Backends/Reference/Definitions.h"
#include "Kernels/Philox.h"

#include <algorithm>
#include <cmath>

namespace lockstep::reference
{
namespace
{
using ir::Attention;

// The items of a sequence, numbered through all the rows of the operand `part`.
std::vector<size_t> ItemsOfSequence(const Attention& attention, Operands& operands, size_t part, size_t sequence)
{
    std::vector<size_t> rows{sequence};
    if (attention.spansSequences)
    {
        const Tensor* tables =
            &operands.inputs[part == Attention::Queries ? Attention::QueryTables : Attention::KeyTables];
        rows.resize(static_cast<size_t>(tables[0].elements[sequence]));
        for (size_t step = 0; step < rows.size(); ++step)
            rows[step] = static_cast<size_t>(tables[1].elements[sequence] + tables[2].elements[step]);
    }
    const size_t perRow = operands.inputs[part].type.dims[0];
    std::vector<size_t> items(rows.size() * perRow);
    for (size_t i = 0; i < items.size(); ++i)
        items[i] = rows[i / perRow] * perRow + i % perRow;
    return items;
}

// What one query sees in one head.
struct AttentionView
{
    struct Key
    {
        size_t key;   // The index of the key's first element.
        size_t value; // The index of the value's first element.
        double weight;
        double kept; // The factor that dropout applies to the weight.
    };

    size_t query;  // The index of the query's first element.
    size_t output; // The index of the head's first element in the result.
    size_t line;   // The index of the head's element in the second result.
    double scale;
    double logSum = 0;
    std::vector<Key> keys{};
};

AttentionView ViewOfQuery(const Attention& attention, Operands& operands, size_t item, size_t head,
                          std::span<const size_t> keys)
{
    const std::vector<Tensor>& inputs = operands.inputs;
    const auto start = [&](size_t part, size_t index) {
        return index * inputs[part].type.dims[1] + attention.firstColumns[part] +
               head * attention.Width(part) / attention.heads;
    };
    const std::vector<double>& scales = inputs[Attention::Scales].elements;
    const size_t line = item * attention.heads + head;
    AttentionView view{start(Attention::Queries, item), line * attention.valueSize, line, scales[head % scales.size()]};
    const size_t perRow = inputs[Attention::Queries].type.dims[0];
    const auto& [rate, seed, queryStride, keyStride, headStride] = attention.dropout;
    const auto position = static_cast<uint64_t>(operands.inputs[Attention::Positions].At(item / perRow, 0));
    double largest = -HUGE_VAL;
    for (const size_t key : keys)
    {
        double score = 0;
        for (size_t i = 0; i < attention.keySize; ++i)
            score += view.scale * inputs[Attention::Queries].elements[view.query + i] *
                     inputs[Attention::Keys].elements[start(Attention::Keys, key) + i];
        largest = std::max(largest, score);
        const size_t element = item % perRow * queryStride + view.keys.size() * keyStride + head * headStride;
        const bool isKept = UnitInterval(RandomBlock(seed, position, element / 4)[element % 4]) >= rate;
        view.keys.push_back(
            {start(Attention::Keys, key), start(Attention::Values, key), score, isKept ? 1 / (1 - rate) : 0});
    }
    double sum = 0;
    for (AttentionView::Key& key : view.keys)
        sum += key.weight = std::exp(key.weight - largest);
    for (AttentionView::Key& key : view.keys)
        key.weight /= sum;
    view.logSum = keys.empty() ? 0 : largest + std::log(sum);
    return view;
}

void ForEachView(const Attention& attention, Operands& operands, const std::function<void(const AttentionView&)>& visit)
{
    const size_t sequences =
        operands.inputs[attention.spansSequences ? Attention::QueryTables : Attention::Queries].rows;
    for (size_t sequence = 0; sequence < sequences; ++sequence)
    {
        const std::vector<size_t> queries = ItemsOfSequence(attention, operands, Attention::Queries, sequence);
        const std::vector<size_t> keys = ItemsOfSequence(attention, operands, Attention::Keys, sequence);
        for (size_t i = 0; i < queries.size(); ++i)
            for (size_t head = 0; head < attention.heads; ++head)
                visit(ViewOfQuery(
                    attention, operands, queries[i], head,
                    std::span(keys).first(attention.isCausal ? std::min(i + 1, keys.size()) : keys.size())));
    }
}
} // namespace

void Define(const ir::Attention& attention, Operands& operands)
{
    const std::vector<double>& values = operands.inputs[Attention::Values].elements;
    ForEachView(attention, operands, [&](const AttentionView& view) {
        for (const AttentionView::Key& key : view.keys)
            for (size_t i = 0; i < attention.valueSize; ++i)
                operands.outputs[0].elements[view.output + i] += key.weight * key.kept * values[key.value + i];
        operands.outputs[1].elements[view.line] = view.logSum;
    });
}

void Define(const ir::AttentionGradient& gradient, Operands& operands)
{
    const Attention& attention = gradient.attention;
    const auto input = [&](size_t part, size_t index) { return operands.inputs[part].elements[index]; };
    const auto add = [&](size_t part, size_t index, double term) {
        operands.outputs[attention.GradientOf(part)].elements[index] += term;
    };
    ForEachView(attention, operands, [&](const AttentionView& view) {
        const double* ofResult = &operands.inputs.back().elements[view.output];
        std::vector<double> ofWeights(view.keys.size());
        double expected = 0;
        for (size_t j = 0; j < view.keys.size(); ++j)
        {
            const AttentionView::Key& key = view.keys[j];
            for (size_t i = 0; i < attention.valueSize; ++i)
            {
                ofWeights[j] += ofResult[i] * key.kept * input(Attention::Values, key.value + i);
                add(Attention::Values, key.value + i, ofResult[i] * key.kept * key.weight);
            }
            expected += key.weight * ofWeights[j];
        }
        for (size_t j = 0; j < view.keys.size(); ++j)
        {
            const AttentionView::Key& key = view.keys[j];
            const double ofProduct = view.scale * key.weight * (ofWeights[j] - expected);
            for (size_t i = 0; i < attention.keySize; ++i)
            {
                add(Attention::Queries, view.query + i, ofProduct * input(Attention::Keys, key.key + i));
                add(Attention::Keys, key.key + i, ofProduct * input(Attention::Queries, view.query + i));
            }
        }
    });
}
} // namespace lockstep::reference
