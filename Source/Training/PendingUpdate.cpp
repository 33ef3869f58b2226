#include "Training/PendingUpdate.h"

#include "Base/Worker.h"
#include "Gradients/Recorder.h"
#include "Learners/RuleLearner.h"
#include "Training/DataParallelLearner.h"

#include <algorithm>
#include <cmath>

namespace lockstep
{
namespace
{
bool IsFinite(const Parameter& parameter)
{
    const NDArrayViewPtr value = OnDevice(parameter.Value(), DeviceDescriptor::CPUDevice());
    return WithElementType(parameter.GetDataType(), [&]<typename T> {
        const std::span weights(value->DataBuffer<T>(), parameter.Shape().TotalSize());
        return std::ranges::all_of(weights, [](T weight) { return std::isfinite(weight); });
    });
}
} // namespace

PendingUpdate::PendingUpdate(CNTK::Learner& learner, GradientBuckets gradients)
    : m_rule(dynamic_cast<RuleLearner*>(&learner)), m_group(dynamic_cast<TeamLearner*>(&learner)),
      m_dataParallel(dynamic_cast<DataParallelLearner*>(&learner)),
      m_isDistributed(dynamic_cast<CNTK::DistributedLearner*>(&learner) != nullptr), m_sums(std::move(gradients))
{
}

void PendingUpdate::Attach(const std::shared_ptr<Replica>& replica)
{
    std::erase_if(m_contributors, [](const Contributor& contributor) { return contributor.replica.expired(); });
    m_contributors.push_back({replica, false});
}

GradientBuckets& PendingUpdate::Destination()
{
    if (m_totals.samples == 0)
        return m_sums;
    return m_addend ? *m_addend : m_addend.emplace(m_sums.Parameters(), m_sums.Buckets());
}

void PendingUpdate::Commit(Replica& from, const Totals& minibatch)
{
    if (m_totals.samples != 0 && minibatch.samples != 0)
        m_sums.Add(Destination());
    m_totals = {m_totals.samples + minibatch.samples, m_totals.sweepEnd || minibatch.sweepEnd,
                m_totals.dataEnd && minibatch.dataEnd, m_totals.endsReader || minibatch.endsReader};
    from.Report(m_totals.samples, m_sums);
    for (Contributor& contributor : m_contributors)
        contributor.hasContributed = contributor.hasContributed || contributor.replica.lock().get() == &from;
}

void PendingUpdate::Synchronize()
{
    for (const Contributor& contributor : m_contributors)
        if (const std::shared_ptr<Replica> replica = contributor.replica.lock())
            replica->Synchronize();
}

void PendingUpdate::Prepare()
{
    if (m_isPrepared)
        return;
    Synchronize();
    for (const Contributor& contributor : m_contributors)
        if (const std::shared_ptr<Replica> replica = contributor.replica.lock())
            replica->PrepareUpdate();
    m_isPrepared = true;
}

bool PendingUpdate::Apply(CNTK::Learner& learner)
{
    Prepare();
    m_isPrepared = false;
    Totals totals = std::exchange(m_totals, {});
    const size_t ownSamples = totals.samples;
    if (ownSamples != 0 && !m_group)
        Inspect(learner);
    if (IsRecording())
        m_sums.MakeAllDense();
    const bool updated = Recorded(learner, m_sums, ownSamples, [&] { return UpdateWith(learner, totals); });
    if (updated && m_rule && m_watch)
        m_watch->ReportAlone(m_rule->FirstNonFiniteParameter(), m_steps);
    if (totals.endsReader && m_group)
        m_group->EndData();

    // A rank without data may have gone straight to Update, and its trainers must report the step too.
    const bool anyContributed = std::ranges::any_of(m_contributors, &Contributor::hasContributed);
    for (Contributor& contributor : m_contributors)
    {
        const std::shared_ptr<Replica> replica = contributor.replica.lock();
        if ((std::exchange(contributor.hasContributed, false) || !anyContributed) && replica)
            replica->NoteUpdate(learner, totals.samples, ownSamples, m_sums);
    }
    return updated;
}

void PendingUpdate::Discard()
{
    m_totals = {};
    for (Contributor& contributor : m_contributors)
        contributor.hasContributed = false;
}

void PendingUpdate::Inspect(const CNTK::Learner& learner)
{
    m_steps = std::max(m_steps, learner.TotalNumberOfMinibatchesSeen()) + 1; // A program's own may not count.
    NonFiniteCheck& watch = m_watch ? *m_watch : m_watch.emplace(m_sums.Parameters());
    if (m_rule && m_rule->ChecksGradients())
        return;
    watch.Inspect(m_sums, {0, m_sums.Buckets().size()}, m_steps);

    // Under a program's own distributed learner, weights that are bad already came from a rank that has said so. To
    // tell, a GPU's finding must show in its own step, and reading the loss waits for it.
    if (m_isDistributed && IsGpu(m_sums.Device()))
        m_sums.Loss()->AsScalar<double>();
    if (!watch.HasFinding())
        return;
    if (m_steps > 1 && m_isDistributed && !std::ranges::all_of(m_sums.Parameters(), IsFinite))
        CurrentWorker().hasReportedNonFinite = true;
    watch.Report({});
}

bool PendingUpdate::UpdateWith(CNTK::Learner& learner, Totals& totals)
{
    if (m_rule)
        return totals.samples != 0 && m_rule->UpdateFrom(m_sums, totals.samples, totals.sweepEnd);
    if (!m_isDistributed)
        return totals.samples != 0 && learner.Update(m_sums.AsMap(), totals.samples, totals.sweepEnd);

    if (totals.samples == 0 && !m_dataParallel)
        m_sums.Clear();
    CNTK::MinibatchInfo info{totals.dataEnd, totals.sweepEnd, totals.samples, m_sums.Loss(), m_sums.Metric()};
    const bool updated = m_dataParallel ? m_dataParallel->UpdateFrom(m_sums, info)
                                        : static_cast<CNTK::DistributedLearner&>(learner).Update(m_sums.AsMap(), info);
    totals.samples = info.numberOfSamples;
    m_sums.SetCriteria(info.trainingLossValue, info.evalCriterionValue);
    return updated;
}
} // namespace lockstep
