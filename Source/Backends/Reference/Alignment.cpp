// The definitions of CTC and the edit distance.
#include "Kernels/Alignment.h"

#include "Backends/Reference/Definitions.h"

#include <algorithm>

namespace lockstep::reference
{
namespace
{
// CTC with full forward and backward tables of plain probabilities, rather than checkpoints and logarithms.
void Align(const ir::Alignment::Ctc& ctc, const std::vector<size_t>& rows, size_t /*sequence*/, Operands& operands)
{
    std::vector<size_t> tokens{ctc.blank};
    std::vector<double> begins;
    for (size_t step = 0; step < rows.size(); ++step)
        if (const double token = operands.inputs[1].At(rows[step], 0); token >= 0)
        {
            tokens.insert(tokens.end(), {static_cast<size_t>(token), ctc.blank});
            begins.push_back(static_cast<double>(step));
        }
    const size_t states = tokens.size();
    const auto chance = [&](size_t step, size_t state) {
        const size_t next = state / 2 + 1;
        const bool isLate = ctc.delay >= 0 && next < begins.size() &&
                            static_cast<double>(step) > begins[next] + ctc.delay - (state % 2 == 0 ? 1 : 0);
        return isLate ? 0 : std::exp(static_cast<long double>(operands.inputs[0].At(rows[step], tokens[state])));
    };
    const auto forEachMove = [&](const auto& body) {
        for (size_t from = 0; from < states; ++from)
            for (size_t to = from; to < std::min(from + 3, states); ++to)
                if (to < from + 2 || (tokens[to] != ctc.blank && tokens[to] != tokens[from]))
                    body(from, to);
    };

    std::vector before(rows.size(), std::vector<long double>(states));
    std::vector after = before;
    for (size_t state = 0; state < std::min<size_t>(states, 2); ++state)
        before.front()[state] = after.back()[states - 1 - state] = 1;
    for (size_t t = 1, u = rows.size() - 1; t < rows.size(); ++t, --u)
        forEachMove([&](size_t from, size_t to) {
            before[t][to] += before[t - 1][from] * chance(t - 1, from);
            after[u - 1][from] += after[u][to] * chance(u, to);
        });

    const auto through = [&](size_t t, size_t state) { return before[t][state] * chance(t, state) * after[t][state]; };
    long double total = 0;
    for (size_t state = 0; state < states; ++state)
        total += through(0, state);
    Tensor& result = operands.outputs[0];
    result.At(rows[0], result.type.RowSize() - 1) =
        total == 0 ? ImpossibleCtcLoss : -static_cast<double>(std::log(total));
    for (size_t t = 0; total != 0 && t < rows.size(); ++t)
        for (size_t state = 0; state < states; ++state)
            result.At(rows[t], tokens[state]) += static_cast<double>(through(t, state) / total);
}

void Align(const ir::Alignment::Edits& costs, const std::vector<size_t>& rows, size_t sequence, Operands& operands)
{
    std::array<std::vector<double>, 2> tokens;
    for (const size_t side : {0U, 1U})
        for (const size_t row : rows)
            if (const double token = operands.inputs[side].At(row, 0); token >= 0)
                tokens[side].push_back(token);

    struct Cell
    {
        float cost;
        size_t edits;

        Cell Plus(float penalty) const { return {cost + penalty, edits + 1}; }
    };
    std::vector table(tokens[0].size() + 1, std::vector<Cell>(tokens[1].size() + 1));
    for (size_t i = 0; i <= tokens[0].size(); ++i)
        for (size_t j = 0; j <= tokens[1].size(); ++j)
        {
            if (i == 0 || j == 0)
                table[i][j] = {static_cast<float>(i + j) * (i == 0 ? costs.insertion : costs.deletion), i + j};
            else if (tokens[0][i - 1] == tokens[1][j - 1])
                table[i][j] = table[i - 1][j - 1];
            else // Among equal costs, the first in this list wins.
                table[i][j] =
                    std::ranges::min({table[i - 1][j - 1].Plus(costs.substitution),
                                      table[i][j - 1].Plus(costs.insertion), table[i - 1][j].Plus(costs.deletion)},
                                     {}, &Cell::cost);
        }
    operands.outputs[0].At(sequence, 0) = static_cast<double>(table.back().back().edits);
}
} // namespace

void Define(const ir::Alignment& alignment, Operands& operands)
{
    for (size_t sequence = 0; sequence < operands.inputs[2].rows; ++sequence)
    {
        std::vector<size_t> rows(static_cast<size_t>(operands.inputs[2].At(sequence, 0)));
        for (size_t step = 0; step < rows.size(); ++step)
            rows[step] = static_cast<size_t>(operands.inputs[4].At(step, 0) + operands.inputs[3].At(sequence, 0));
        if (!rows.empty())
            std::visit([&](const auto& criterion) { Align(criterion, rows, sequence, operands); }, alignment.criterion);
    }
}
} // namespace lockstep::reference
