#include "BrainScript/Actions/Tally.h"

#include "BrainScript/Text/Words.h"

#include <deque>

namespace lockstep::brainscript
{
namespace
{
constexpr size_t MostWaitingOutputs = 100;

std::string FixedOrScientific(double value, int precision)
{
    const bool needsExponent = fmt::format("{:.{}g}", value, precision).find('e') != std::string::npos;
    return needsExponent ? fmt::format("{:.{}e}", value, precision) : fmt::format("{:.{}f}", value, precision);
}

// A node that is a sum over the minibatch counts the samples of what it sums.
cntk::Variable CountedFor(const cntk::Variable& node)
{
    std::unordered_set<cntk::Variable> seen;
    for (std::deque open{node}; !open.empty(); open.pop_front())
    {
        if (!open.front().DynamicAxes().empty())
            return open.front();
        if (open.front().IsOutput() && seen.insert(open.front()).second)
            std::ranges::copy(open.front().Owner()->Inputs(), std::back_inserter(open));
    }
    throw std::runtime_error(fmt::format("the criterion '{}' does not depend on any input", Narrow(node.Name())));
}

cntk::Variable TotalOf(const cntk::Variable& terms)
{
    const cntk::Axis& axes = terms.DynamicAxes().empty() ? cntk::Axis::AllStaticAxes() : cntk::Axis::AllAxes();
    return Reshape(ReduceSum(terms, axes), {1});
}
} // namespace

// CNTK takes a name that ends in s for a plural, and so for a count of errors.
std::string Score::Text() const
{
    const std::string value =
        name.ends_with('s') ? FixedOrScientific(100 * Average(), 3) + '%' : FixedOrScientific(Average(), 8);
    return fmt::format("{} = {} * {}", name, value, samples);
}

std::string TextOf(const Scores& scores)
{
    std::string text;
    for (const Score& score : scores)
        text += (text.empty() ? "" : "; ") + score.Text();
    return text;
}

Scores ScoresSince(const Scores& earlier, Scores now)
{
    for (size_t i = 0; i < earlier.size(); ++i)
    {
        now[i].sum -= earlier[i].sum;
        now[i].samples -= earlier[i].samples;
    }
    return now;
}

Tally::Tally(const std::vector<cntk::Variable>& nodes) : m_totals(2 * nodes.size())
{
    std::vector<cntk::Variable> totals;
    for (const cntk::Variable& node : nodes)
    {
        m_names.push_back(Narrow(node.Name()));
        totals.push_back(TotalOf(node));
        totals.push_back(TotalOf(OnesLike(ReduceSum(CountedFor(node), cntk::Axis::AllStaticAxes()))));
    }
    m_graph = Splice(totals, cntk::Axis(0));
}

void Tally::Add(const cntk::ValuePtr& output)
{
    if (output)
        m_waiting.push_back(output);
    if (m_waiting.size() >= MostWaitingOutputs)
        Settle();
}

void Tally::Settle()
{
    for (const cntk::ValuePtr& output : m_waiting)
        std::ranges::transform(m_totals, ElementsOf(*output->Data()), m_totals.begin(), std::plus());
    m_waiting.clear();
}

void Tally::Clear()
{
    m_waiting.clear();
    std::ranges::fill(m_totals, 0);
}

Scores Tally::Read(const Session& session, bool isOverAllWorkers)
{
    Settle();
    const std::vector<double> totals = isOverAllWorkers ? session.SumOverWorkers(m_totals) : m_totals;
    Scores scores;
    for (size_t i = 0; i < m_names.size(); ++i)
        scores.push_back({m_names[i], totals[2 * i], static_cast<size_t>(totals[2 * i + 1])});
    return scores;
}
} // namespace lockstep::brainscript
