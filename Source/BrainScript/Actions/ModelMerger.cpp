#include "BrainScript/Actions/ModelMerger.h"

namespace lockstep::brainscript
{
ModelMerger::ModelMerger(const ParallelSettings& settings, LocalLearners& learners, const Session& session)
    : m_settings(settings), m_learners(learners), m_session(session), m_weights(learners.Parameters()),
      m_share({}, m_weights.front().GetDataType(), 0.0, session.options.device)
{
    const double momentum = settings.BlockMomentum(session.workers);
    std::vector<cntk::Variable> terms;
    std::vector<cntk::Variable> filtered;
    for (const cntk::Parameter& weight : m_weights)
    {
        if (settings.method == ParallelSettings::Method::ModelAveraging)
        {
            terms.emplace_back(ElementTimes(weight, m_share));
            continue;
        }
        const auto times = [&](double factor, const cntk::Variable& operand) {
            return ElementTimes(cntk::Constant::Scalar(weight.GetDataType(), factor, session.options.device), operand);
        };
        for (std::vector<cntk::Parameter>* state : {&m_previous, &m_velocities, &m_sums})
            state->emplace_back(weight.Shape(), weight.GetDataType(), 0.0, session.options.device);
        terms.emplace_back(Minus(m_previous.back(), weight));
        const cntk::Variable velocity =
            Plus(times(momentum, m_velocities.back()), times((1 - momentum) * settings.blockRate, m_sums.back()));
        filtered.push_back(velocity);
        filtered.emplace_back(Minus(m_previous.back(), times(settings.isBlockNesterov ? 1 + momentum : 1, velocity)));
    }
    m_terms = Combine(terms);
    m_filter = filtered.empty() ? nullptr : Combine(filtered);
}

void ModelMerger::BeginEpoch()
{
    m_hasAnyEnded = false;
    for (size_t i = 0; i < m_previous.size(); ++i)
        m_previous[i].SetValue(m_weights[i].Value());
}

// Once one worker's data has ended, the others finish theirs without a merge.
void ModelMerger::AfterMinibatch(size_t samples)
{
    m_samples += samples;
    if (m_samples < m_settings.BlockPerWorker(m_session.workers) || m_hasAnyEnded)
        return;
    m_hasAnyEnded = m_session.SumOverWorkers({0})[0] != 0;
    if (!m_hasAnyEnded)
        Merge();
}

void ModelMerger::EndEpoch()
{
    if (!m_hasAnyEnded)
        m_session.SumOverWorkers({1});
    Merge();
}

std::vector<cntk::NDArrayViewPtr> ModelMerger::Compute(const cntk::FunctionPtr& graph) const
{
    Feed outputs;
    for (const cntk::Variable& output : graph->Outputs())
        outputs[output] = nullptr;
    graph->Evaluate({}, outputs, m_session.options.device);
    std::vector<cntk::NDArrayViewPtr> values;
    for (const cntk::Variable& output : graph->Outputs())
        values.push_back(outputs[output]->Data());
    return values;
}

void ModelMerger::Merge()
{
    const auto own = static_cast<double>(std::exchange(m_samples, 0));
    const double total = m_session.SumOverWorkers({own})[0];
    m_share.Value()->SetValue(total != 0 ? own / total : 1 / static_cast<double>(m_session.workers));
    m_share.RecordValueUpdate();
    const std::vector<cntk::NDArrayViewPtr> sums = Compute(m_terms);
    m_session.communicator->AggregateInPlace(sums, m_session.communicator->Workers());
    for (size_t i = 0; i < sums.size(); ++i)
        (m_filter ? m_sums : m_weights)[i].SetValue(sums[i]);
    if (!m_filter)
        return;

    const std::vector<cntk::NDArrayViewPtr> next = Compute(m_filter);
    for (size_t i = 0; i < m_weights.size(); ++i)
    {
        m_velocities[i].SetValue(next[2 * i]);
        m_weights[i].SetValue(next[2 * i + 1]);
        m_previous[i].SetValue(next[2 * i + 1]);
    }
    if (m_settings.resetsLocalMomentum)
        m_learners.ResetMomentum();
}

SavedValues ModelMerger::Save() const
{
    SavedValues saved;
    saved.reserve(m_velocities.size());
    for (const cntk::Parameter& velocity : m_velocities)
        saved.emplace_back(*velocity.Value());
    return saved;
}

// A job may go on with another method than it began with.
void ModelMerger::Restore(const SavedValues& saved)
{
    for (size_t i = 0; i < std::min(saved.size(), m_velocities.size()); ++i)
        m_velocities[i].SetValue(saved[i].Value<cntk::NDArrayView>().Alias(true));
}
} // namespace lockstep::brainscript
