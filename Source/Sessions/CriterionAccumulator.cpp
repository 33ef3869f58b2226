// Adds up criteria over minibatches, and formats the totals as CNTK logs them.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/DataCheck.h"
#include "Graph/Traversal.h"
#include "Lockstep/Epochs.h"
#include "Lockstep/Operators.h"
#include "Ops/Wiring.h"
#include "Sessions/HostSums.h"
#include "Sessions/SharedEpoch.h"
#include "Training/Evaluation.h"

#include <deque>
#include <unordered_set>

using namespace lockstep;

namespace CNTK
{
namespace
{
constexpr size_t MaxUnreadOutputs = 100;

std::string FixedOrScientific(double value, int precision)
{
    const bool needsExponent = fmt::format("{:.{}g}", value, precision).find('e') != std::string::npos;
    return needsExponent ? fmt::format("{:.{}e}", value, precision) : fmt::format("{:.{}f}", value, precision);
}

// Returns the variable whose samples a criterion counts. For a sum over the minibatch, that is what it sums.
Variable CountedFor(const Variable& criterion)
{
    std::unordered_set<Variable> seen;
    for (std::deque open{criterion}; !open.empty(); open.pop_front())
    {
        if (!open.front().DynamicAxes().empty())
            return open.front();
        if (open.front().IsOutput() && seen.insert(open.front()).second)
            std::ranges::copy(open.front().Owner()->Inputs(), std::back_inserter(open));
    }
    ThrowRuntimeError("the criterion '{}' does not depend on any input", ToUtf8(criterion.Name()));
}

Variable SumOfAll(const Variable& terms)
{
    const Axis& axes = terms.DynamicAxes().empty() ? Axis::AllStaticAxes() : Axis::AllAxes();
    return Reshape(ReduceSum(terms, axes), {1});
}
} // namespace

// CNTK takes a name that ends in "s" for a plural, and therefore for a count of errors.
std::string CriterionTotal::Text() const
{
    const std::string value =
        name.ends_with('s') ? FixedOrScientific(100 * Average(), 3) + '%' : FixedOrScientific(Average(), 8);
    return fmt::format("{} = {} * {}", ToUtf8(name), value, samples);
}

std::string CriterionTotals::Text() const
{
    std::string text;
    for (const CriterionTotal& total : criteria)
        text += (text.empty() ? "" : "; ") + total.Text();
    return text;
}

CriterionTotals CriterionTotals::Since(const CriterionTotals& earlier) const
{
    CriterionTotals recent{criteria, minibatches - earlier.minibatches};
    for (size_t i = 0; i < earlier.criteria.size(); ++i)
    {
        recent.criteria.at(i).sum -= earlier.criteria[i].sum;
        recent.criteria[i].samples -= earlier.criteria[i].samples;
    }
    return recent;
}

CriterionAccumulator::CriterionAccumulator(const std::vector<Variable>& criteria) : m_sums(2 * criteria.size())
{
    std::vector<Variable> sums;
    for (const Variable& criterion : criteria)
    {
        m_names.push_back(criterion.Name());
        sums.push_back(SumOfAll(criterion));
        sums.push_back(SumOfAll(OnesLike(ReduceSum(CountedFor(criterion), Axis::AllStaticAxes()))));
    }
    m_graph = RankTerm(Splice(sums, Axis(0)));
}

void CriterionAccumulator::Add(const ValuePtr& output)
{
    ++m_minibatches;
    if (output)
        m_unread.push_back(output);
    if (m_unread.size() >= MaxUnreadOutputs)
        ReadOutputs();
}

void CriterionAccumulator::ReadOutputs()
{
    for (const ValuePtr& output : std::exchange(m_unread, {}))
        AddElements(m_sums, *output->Data());
}

void CriterionAccumulator::Clear()
{
    m_unread.clear();
    std::ranges::fill(m_sums, 0);
    m_minibatches = 0;
}

void CriterionAccumulator::Resume(const CriterionTotals& totals)
{
    if (totals.criteria.size() != m_names.size())
        ThrowInvalidArgument("there are {} criteria, but totals for {}", m_names.size(), totals.criteria.size());
    Clear();
    m_minibatches = totals.minibatches;
    for (size_t i = 0; i < m_names.size(); ++i)
    {
        m_sums[2 * i] = totals.criteria[i].sum;
        m_sums[2 * i + 1] = static_cast<double>(totals.criteria[i].samples);
    }
}

CriterionTotals CriterionAccumulator::Totals(bool overAllRanks)
{
    ReadOutputs();
    const std::vector<double> sums = overAllRanks ? SumOverRanks(m_sums) : m_sums;
    CriterionTotals totals{{}, m_minibatches};
    for (size_t i = 0; i < m_names.size(); ++i)
        totals.criteria.push_back({m_names[i], sums[2 * i], static_cast<size_t>(sums[2 * i + 1])});
    return totals;
}

CriterionTotals CriterionAccumulator::Evaluate(EpochReader& reader, size_t minibatchSize, size_t epochSize,
                                               const std::function<void(size_t)>& afterMinibatch)
{
    Clear();
    const std::unordered_set<ProgressWriterPtr> noWriters;
    Evaluation evaluation(nullptr, noWriters);
    evaluation.SetGraph(Dependencies(m_graph->Outputs()));
    BeginSharedEpoch(reader, m_graph->Arguments(), 0, epochSize);
    while (const EpochMinibatch* minibatch = reader.Next(minibatchSize, MinibatchShare::Balanced))
    {
        if (m_minibatches == 0)
            RequireSameData(minibatch->inputs, ProcessGroupOf(InitializeDistributed()));
        std::unordered_map<Variable, ValuePtr> outputs{{m_graph->Output(), nullptr}};
        evaluation.TestShare(minibatch->inputs, outputs, reader.Device(), /*distributed=*/true);
        Add(outputs.begin()->second);
        if (afterMinibatch)
            afterMinibatch(m_minibatches);
    }
    return Totals(true);
}
} // namespace CNTK
