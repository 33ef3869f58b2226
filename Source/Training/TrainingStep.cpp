// Every update of a trainer or of a distributed learner goes through this file, whatever the learner and the device.
#include "Training/TrainingStep.h"

#include "Base/Errors.h"
#include "Base/Profile/Span.h"
#include "Execution/Vetting/Hooks.h"
#include "Gradients/Recorder.h"
#include "Training/LearnerAdapter.h"

#include <algorithm>

namespace lockstep
{
namespace
{
bool RunPendingUpdate(PendingUpdate& pending);

std::vector<Updater*> UpdatersOf(const std::vector<PendingUpdate*>& learners)
{
    std::vector<Updater*> updaters(learners.size());
    std::ranges::transform(learners, updaters.begin(), [](PendingUpdate* learner) { return &learner->GetUpdater(); });
    return updaters;
}
} // namespace

bool TrainingStep::Train(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device)
{
    NoteData(arguments);

    // 1. Gradients. Buckets leave for the other ranks as the backward pass finishes them.
    m_backward.Run(arguments, outputs, device, /*updateFollows=*/true);
    return Update();
}

bool TrainingStep::Update()
{
    bool goesOn = false;
    for (PendingUpdate* learner : m_learners)
        goesOn = RunPendingUpdate(*learner) || goesOn;
    if (vetting::IsOn)
        vetting::AfterStep(m_replica->PreviousSamples());
    return goesOn;
}

// The lines that use `record` or one of the checks only observe.
bool RunUpdate(Updater& updater, Gradients& gradients, CNTK::MinibatchInfo& minibatch)
{
    const Span span(Activity::Update, "update");
    ReducerContext& context = updater.Context();
    Reducer& reducer = updater.GetReducer();
    Optimizer& optimizer = *context.optimizer;
    NonFiniteCheck& check = context.check;
    UpdateRecord record(context.learner);
    const size_t ownSamples = minibatch.numberOfSamples;
    const bool isWarmingUp = context.distributed && context.samples < context.distributed->ParallelizationAfter();

    // The update kernel checks this rank's gradients on its way, if they get that far. Otherwise they are checked now.
    const bool updateChecks = reducer.KeepsLocalGradients() && optimizer.ChecksGradients();
    check.BeginStep(reducer.Step(), context.group, isWarmingUp);
    if (!updateChecks && ownSamples != 0)
        check.Inspect(gradients);

    // 2. Reduce: sum the gradients, the counts, the loss and the metric over the ranks.
    Gradients& sums = reducer.Reduce(gradients, minibatch);
    CNTK::MinibatchInfo applied = reducer.MinibatchToApply(minibatch);
    const GradientMap* recordedSums = IsRecording() ? &reducer.WholeSums(sums) : nullptr;

    // 3. Transform: scale, clip and regularize.
    bool updated = optimizer.Transform(sums, applied, reducer);

    // 4. Apply the update rule to those weights that the reducer assigns to this rank.
    updated = updated && optimizer.Apply(sums, applied, reducer, updateChecks ? check.Marks() : NonFiniteMarks());
    if (!updater.HasGroup() && context.distributed) // A program's own distributed learner has summed the counts.
        minibatch = applied;
    if (updateChecks)
        check.CollectMarks();
    if (recordedSums)
        record.NoteGradients(*recordedSums, minibatch.numberOfSamples);

    // 5. Publish: give every rank the new weights.
    const bool goesOn = reducer.Publish(updated, minibatch);
    if (goesOn)
        record.Write(ownSamples, isWarmingUp, context.terms ? context.terms->GetParts().Count() : 0);
    context.dataCheck = {};
    context.replicaCheck.EndStep();
    return goesOn;
}

void ApplyHeldGradients(PendingUpdate& pending)
{
    if (!pending.GetUpdater().GetReducer().HoldsGradients())
        return;
    pending.KeepCriteria();
    CNTK::MinibatchInfo none{true, false, 0, nullptr, nullptr};
    RunUpdate(pending.GetUpdater(), pending.Sums(), none);
}

namespace
{
// Updates with the gradients that trainers have accumulated, and tells those trainers the result.
bool RunPendingUpdate(PendingUpdate& pending)
{
    const Totals totals = pending.Take();
    GradientBuckets& gradients = pending.Sums();
    CNTK::MinibatchInfo minibatch{totals.dataEnd, totals.sweepEnd, totals.samples, gradients.Loss(),
                                  gradients.Metric()};
    const bool goesOn = RunUpdate(pending.GetUpdater(), gradients, minibatch);

    // A distributed learner that the program wrote may have returned its sums in other views.
    gradients.SetCriteria(minibatch.trainingLossValue, minibatch.evalCriterionValue);
    if (totals.endsReader)
        pending.GetUpdater().GetReducer().EndData();
    pending.ReportUpdate(minibatch.numberOfSamples, totals.samples);
    if (totals.endsReader)
        ApplyHeldGradients(pending);
    return goesOn;
}
} // namespace

void TrainingStep::ComputeGradients(const Arguments& arguments, const DeviceDescriptor& device)
{
    for (PendingUpdate* learner : m_learners)
        learner->GetUpdater().Context().dataCheck.ExpectAccumulation();
    ValueMap none;
    AddGradients(arguments, none, device);
}

void TrainingStep::AddGradients(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device)
{
    NoteData(arguments);
    m_backward.Run(arguments, outputs, device, /*updateFollows=*/false);
}

void TrainingStep::NoteData(const Arguments& arguments)
{
    for (PendingUpdate* learner : m_learners)
        learner->GetUpdater().NoteData(arguments);
}

TrainingStep::TrainingStep(std::vector<Variable> sums, Variable counted, const std::vector<Variable>& graph,
                           const std::vector<PendingUpdate*>& learners)
    : m_learners(learners), m_replica(std::make_shared<Replica>(graph, UpdatersOf(learners))),
      m_backward(std::move(sums), std::move(counted), graph, *m_replica, learners)
{
    for (PendingUpdate* learner : m_learners)
        learner->Attach(m_replica);
}
} // namespace lockstep

bool CNTK::Learner::Update(size_t localSampleCount)
{
    using namespace lockstep;
    PendingUpdate& pending = LearnerAdapter::Of(*this);
    if (!pending.HasTrainer())
        ThrowLogicError("Update(count) needs a learner that was given to CreateTrainer: if this one is wrapped in a "
                        "distributed learner, update that");
    if (localSampleCount != pending.SampleCount())
        ThrowInvalidArgument(
            "Update was given {} samples, but ComputeGradients has seen {} on this rank since the last update: "
            "pass this rank's total, not that of all ranks",
            localSampleCount, pending.SampleCount());
    const bool goesOn = RunPendingUpdate(pending);
    if (vetting::IsOn)
        vetting::AfterStep(localSampleCount);
    return goesOn;
}
