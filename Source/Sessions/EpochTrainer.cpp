#include "Sessions/EpochTrainer.h"

#include "Checkpoints/Checkpoint.h"
#include "Distributed/DataCheck.h"
#include "Distributed/ObjectCollectives.h"
#include "Graph/Traversal.h"
#include "Lockstep/Distributed.h"
#include "Lockstep/Operators.h"
#include "Lockstep/Trainer.h"
#include "Sessions/PaddedSize.h"
#include "Sessions/SharedEpoch.h"
#include "Sessions/Subminibatches.h"
#include "Training/LearnerAdapter.h"
#include "Training/TrainingStep.h"

namespace lockstep
{
namespace
{
using CNTK::ParallelMethod;

constexpr const wchar_t* EpochLearnersKey = L"learners";
constexpr const wchar_t* BlockVelocitiesKey = L"blockVelocities";

// This entry of a checkpoint says in which epoch it was saved, and holds what all ranks share.
constexpr Extension WithinEpoch{L"lockstep_within_epoch", 1};

ValueList SavedTotals(const CNTK::CriterionTotals& totals)
{
    ValueList saved;
    for (const CNTK::CriterionTotal& total : totals.criteria)
        saved.insert(saved.end(), {total.sum, total.samples});
    return saved;
}

CNTK::CriterionTotals TotalsFrom(const ValueList& saved, size_t minibatches)
{
    CNTK::CriterionTotals totals{{}, minibatches};
    for (size_t i = 0; i + 1 < saved.size(); i += 2)
        totals.criteria.push_back({{}, saved[i].Value<double>(), saved[i + 1].Value<size_t>()});
    return totals;
}

// Returns the primitives with this OpName, including those inside blocks.
std::vector<CNTK::FunctionPtr> PrimitivesNamed(const std::wstring& operation, const CNTK::FunctionPtr& graph)
{
    std::vector<CNTK::FunctionPtr> found;
    graph->PreorderTraverse(
        [&](const CNTK::FunctionPtr& function) {
            if (function->OpName() == operation && !function->IsBlock())
                found.push_back(function);
        },
        true);
    return found;
}

std::unordered_set<Parameter> BatchNormalizationParameters(const CNTK::FunctionPtr& graph)
{
    std::unordered_set<Parameter> parameters;
    for (const CNTK::FunctionPtr& normalization : PrimitivesNamed(L"BatchNormalization", graph->CloneFlattened()))
    {
        const std::vector<CNTK::Variable> operands = normalization->Inputs();
        for (const Parameter& parameter : CNTK::Combine({operands[1], operands[2]})->Parameters())
            parameters.insert(parameter);
    }
    return parameters;
}

// A learner ignores the parameters in `withoutWeightDecay` that are not its own. If they are those of a model that
// createModel built earlier, their successors would decay unnoticed.
void RequireOwnParameters(const std::vector<Parameter>& withoutWeightDecay, const CNTK::TrainableModel& model)
{
    if (withoutWeightDecay.empty())
        return;
    std::unordered_set<Parameter> own;
    for (const CNTK::FunctionPtr& graph : {model.model, CNTK::Combine({model.criteria.front()})})
        for (const Parameter& parameter : graph->Parameters())
            own.insert(parameter);
    for (const Parameter& parameter : withoutWeightDecay)
        if (!own.contains(parameter))
            ThrowInvalidArgument("learnerOptions.withoutWeightDecay has {}, which is not in the model that createModel "
                                 "built: fill that list in createLearner instead",
                                 Describe(parameter));
}

CNTK::DistributedLearnerPtr DataParallelOf(const CNTK::LearnerPtr& learner, const CNTK::ParallelOptions& options,
                                           size_t bits)
{
    if (bits == 0)
        return CreateDataParallelDistributedLearner(CNTK::InitializeDistributed(), learner, 0,
                                                    options.bufferedAggregation);
    return CreateQuantizedDataParallelDistributedLearner(
        CNTK::QuantizedMPICommunicator(options.zeroThresholdFor1Bit, true, bits), learner, 0,
        options.bufferedAggregation);
}

std::vector<CNTK::Variable> InputsNamed(const std::vector<std::wstring>& names, const CNTK::FunctionPtr& criteria)
{
    const std::vector<CNTK::Variable> arguments = criteria->Arguments();
    std::vector<CNTK::Variable> inputs;
    for (const std::wstring& name : names)
    {
        const auto input = std::ranges::find(arguments, name, &CNTK::Variable::Name);
        if (input == arguments.end())
            ThrowInvalidArgument("paddedInputs has '{}', but the criteria have no input of that name", ToUtf8(name));
        inputs.push_back(*input);
    }
    return inputs;
}
} // namespace

ParallelMode ParallelMode::Of(const CNTK::ParallelOptions& options, size_t epoch)
{
    const ParallelMethod method = epoch >= options.firstEpoch ? options.method : ParallelMethod::None;
    return {method, method == ParallelMethod::DataParallel ? ValueForEpoch(options.gradientBits, epoch) : 0};
}

EpochTrainer::EpochTrainer(CNTK::TrainableModel model, const CNTK::EpochSessionOptions& options,
                           const ParallelMode& mode, const ProcessGroup& group)
    : m_model(std::move(model)), m_options(options), m_mode(mode), m_accumulator(m_model.criteria),
      m_paddedInputs(InputsNamed(m_model.paddedInputs, m_accumulator.Graph())), m_group(group)
{
    if (mode.method != ParallelMethod::None && mode.method != ParallelMethod::DataParallel &&
        VirtualWorkersOfEnvironment() != 0)
        RefuseVirtualWorkers("model averaging or block momentum");
    CreateLearners();
    std::vector<CNTK::LearnerPtr> learners = m_learners;
    if (mode.method == ParallelMethod::DataParallel)
        for (CNTK::LearnerPtr& learner : learners)
            learner = m_distributed.emplace_back(DataParallelOf(learner, options.parallel, mode.gradientBits));
    else if (mode.method != ParallelMethod::None)
        m_merger.emplace(options.parallel, m_learners, Parameters(), group);
    for (const CNTK::DistributedLearnerPtr& learner : m_distributed) // The quantized learner takes no options.
        LearnerAdapter::Of(*learner).GetUpdater().Context().options.perRankStatistics =
            options.parallel.perRankStatistics;
    m_trainer = CreateTrainer(m_accumulator.Graph(), CNTK::Combine({m_model.criteria.front()}), learners);
}

// Makes one learner for each combination of a rate multiplier and whether regularization applies.
void EpochTrainer::CreateLearners()
{
    RequireOwnParameters(m_options.learnerOptions.withoutWeightDecay, m_model);
    const CNTK::FunctionPtr loss = CNTK::Combine({m_model.criteria.front()});
    const std::unordered_set<Parameter> unregularized =
        m_options.regularizeBatchNormalization ? std::unordered_set<Parameter>() : BatchNormalizationParameters(loss);
    std::map<std::pair<double, bool>, std::vector<Parameter>> groups;
    // An epoch's checkpoint lists the learners' states in this order, which is not always that of Parameters().
    for (const Variable& variable : Dependencies(loss->Outputs()))
    {
        if (!variable.IsParameter())
            continue;
        const Parameter parameter(variable);
        const auto own = m_model.learningRateMultipliers.find(parameter.Name());
        const double multiplier = own == m_model.learningRateMultipliers.end() ? 1 : own->second;
        if (multiplier != 0)
            groups[{multiplier, !unregularized.contains(parameter)}].push_back(parameter);
    }
    if (groups.empty())
        ThrowRuntimeError("there is nothing to train: the criterion depends on no learnable parameter");
    if (groups.size() > 1 && std::isfinite(m_options.learnerOptions.gradientClippingGlobalNorm))
        ThrowNotSupportedYet("clipping by the global norm where parameters differ in their learning rate multiplier or "
                             "in being regularized");
    for (const auto& [kind, parameters] : groups)
    {
        const auto [multiplier, isRegularized] = kind;
        CNTK::AdditionalLearningOptions options = m_options.learnerOptions;
        if (!isRegularized)
            options.l1RegularizationWeight = options.l2RegularizationWeight = options.weightDecay = 0;
        m_rateMultipliers.push_back(multiplier);
        m_learners.push_back(m_options.createLearner(parameters, m_options.learningRates, options));
    }
}

std::vector<Parameter> EpochTrainer::Parameters() const
{
    std::vector<Parameter> parameters;
    for (const CNTK::LearnerPtr& learner : m_learners)
        parameters.insert(parameters.end(), learner->Parameters().begin(), learner->Parameters().end());
    return parameters;
}

Replica& EpochTrainer::GetReplica() const
{
    return m_trainer->m_step->GetReplica();
}

void EpochTrainer::SetSchedules()
{
    for (size_t i = 0; i < m_learners.size(); ++i)
    {
        m_learners[i]->SetSweepCount(m_epoch);
        m_learners[i]->SetLearningRateSchedule(
            {m_plan.learningRate * m_rateMultipliers[i] * m_options.learningRateScale,
             m_options.learningRates.GetMinibatchSize()});
    }
}

void EpochTrainer::BeginEpoch(CNTK::EpochReader& reader, size_t epoch, const CNTK::EpochPlan& plan)
{
    if (!m_options.dropoutRates.empty())
        for (const CNTK::FunctionPtr& dropout : PrimitivesNamed(L"Dropout", m_accumulator.Graph()))
            if (const DictionaryValue rate = ValueForEpoch(m_options.dropoutRates, epoch);
                dropout->Attributes()[L"dropoutRate"] != rate)
                dropout->SetAttribute(L"dropoutRate", rate);
    m_epoch = epoch;
    m_plan = plan;
    SetSchedules();
    if (!m_divergence)
        m_divergence.emplace(GetReplica());
    // The checkpoint does not hold the residuals, so an epoch must not depend on those of the previous epoch.
    std::ranges::for_each(m_distributed, &CNTK::DistributedLearner::ResetQuantizationResiduals);
    if (m_merger)
        m_merger->BeginEpoch();
    m_accumulator.Clear();
    m_minibatches = 0;
    m_differsBySite = BeginSharedEpoch(reader, m_accumulator.Graph()->Arguments(), epoch, m_options.epochSize);
    if (m_differsBySite && m_mode.method == ParallelMethod::None)
        ThrowInvalidArgument(
            "the sites have different data, but epoch {} is not trained in parallel, so each site would "
            "train a model of its own: choose a parallelizationMethod, from the first epoch on",
            epoch + 1);
}

bool EpochTrainer::TrainMinibatch(CNTK::EpochReader& reader)
{
    // Exact sums do not depend on which rank has which sample, so they use the faster, balanced shares.
    const bool isConsecutive =
        m_options.parallel.consecutiveShares && !m_differsBySite && (m_merger || m_mode.gradientBits != 0);
    const CNTK::MinibatchShare share = m_mode.method == ParallelMethod::None ? CNTK::MinibatchShare::Whole
                                       : isConsecutive                       ? CNTK::MinibatchShare::Consecutive
                                                                             : CNTK::MinibatchShare::Balanced;
    const CNTK::EpochMinibatch* minibatch = reader.Next(m_plan.minibatchSize, share);
    if (!minibatch)
        return false;
    if (m_minibatches == 0 && share != CNTK::MinibatchShare::Whole)
        RequireSameData(minibatch->inputs, m_group, /*isDividedByCaller=*/true);
    Step(*minibatch, share, reader.Device());
    ++m_minibatches;
    return true;
}

bool EpochTrainer::IsBuffered() const
{
    return m_mode.method == ParallelMethod::DataParallel && m_options.parallel.bufferedAggregation &&
           m_group.HasPeers();
}

size_t EpochTrainer::NotePaddedSize(const CNTK::EpochMinibatch& minibatch, CNTK::MinibatchShare share)
{
    const bool sumsGradients = m_mode.method == ParallelMethod::DataParallel;
    const size_t size = PaddedSize(m_paddedInputs, minibatch, share, sumsGradients ? m_group : ProcessGroup());
    for (PendingUpdate* learner : m_trainer->m_step->Learners())
        learner->GetUpdater().Context().paddedSamples = size;
    return size;
}

void EpochTrainer::Step(const CNTK::EpochMinibatch& minibatch, CNTK::MinibatchShare share,
                        const DeviceDescriptor& device)
{
    TrainingStep& step = *m_trainer->m_step;
    const Arguments whole(minibatch.inputs);
    const bool isConsecutive = share == CNTK::MinibatchShare::Consecutive;
    const size_t samples = isConsecutive || !whole.Origin() ? m_plan.minibatchSize : whole.Origin()->minibatch.Size();
    const size_t count = std::min(SubminibatchCount(m_options, std::max(samples, m_plan.minibatchSize)), samples);

    AccumulateOutputs();
    ValueMap outputs{{m_accumulator.Graph()->Output(), nullptr}};
    size_t paddedSize = 0;
    if (count <= 1 && !IsBuffered())
    {
        paddedSize = NotePaddedSize(minibatch, share);
        step.Train(whole, outputs, device);
        m_outputs.push_back(outputs.begin()->second);
    }
    else
    {
        const auto pass = [&](const Arguments& arguments) {
            step.AddGradients(arguments, outputs, device);
            m_outputs.push_back(std::exchange(outputs.begin()->second, nullptr));
        };
        const bool dividesWhole = !isConsecutive && !m_merger && GetReplica().Scope() != BatchScope::PerRank;
        if (count <= 1)
            pass(whole);
        else
            ForEachSubminibatch(DivideMinibatch(minibatch, count, dividesWhole), *GetReplica().Carried(),
                                [&](const Subminibatch& sub) { pass(whole.WithSubminibatch(sub)); });
        // An exchange before the passes would have waited for the buffered sums.
        paddedSize = NotePaddedSize(minibatch, share);
        step.Update();
    }
    if (!IsBuffered()) // As in CNTK, the totals cover the minibatches whose gradients have been applied.
        AccumulateOutputs();
    if (m_merger)
        m_merger->AfterMinibatch(paddedSize != 0 ? paddedSize : minibatch.Samples());
}

void EpochTrainer::AccumulateOutputs()
{
    for (const CNTK::ValuePtr& output : m_outputs)
        m_accumulator.Add(output);
    m_outputs.clear();
}

CNTK::CriterionTotals EpochTrainer::Totals(bool overAllRanks)
{
    CNTK::CriterionTotals totals = m_accumulator.Totals(overAllRanks);
    totals.minibatches = m_minibatches; // The accumulator counts sub-minibatches.
    return totals;
}

CNTK::CriterionTotals EpochTrainer::EndEpoch()
{
    if (m_merger)
        m_merger->EndEpoch();
    for (PendingUpdate* learner : m_trainer->m_step->Learners())
        ApplyHeldGradients(*learner);
    AccumulateOutputs();
    return Totals(m_mode.method != ParallelMethod::None);
}

Dictionary EpochTrainer::SaveState(Values values) const
{
    Dictionary state;
    state[EpochLearnersKey] = ValueList();
    state[BlockVelocitiesKey] = m_merger ? m_merger->SavedVelocities(values) : ValueList();
    for (const CNTK::LearnerPtr& learner : m_learners)
        state[EpochLearnersKey].Value<ValueList>().emplace_back(
            LearnerAdapter::Of(*learner).GetUpdater().Context().optimizer->Checkpoint(values));
    return state;
}

void EpochTrainer::RestoreState(const Dictionary& state)
{
    const auto& saved = Entry<ValueList>(state, EpochLearnersKey);
    if (saved.size() != m_learners.size())
        ThrowRuntimeError("it has {} groups of parameters, but the config makes {}", saved.size(), m_learners.size());
    for (size_t i = 0; i < saved.size(); ++i)
        m_learners[i]->RestoreFromCheckpoint(saved[i].Value<Dictionary>());
    if (m_merger)
        m_merger->RestoreVelocities(Entry<ValueList>(state, BlockVelocitiesKey));
}

Dictionary EpochTrainer::LoadForRestore(Dictionary& state) const
{
    Dictionary others;
    for (auto& [key, value] : state)
        if (key == EpochLearnersKey)
            LoadForLearners(value, m_learners);
        else if (key != BlockVelocitiesKey)
            DeferredBroadcast::Load(others[key] = value);
    return others;
}

bool EpochTrainer::IsStopAgreed()
{
    if (m_merger)
        return m_merger->IsStopAgreed();
    if (m_mode.method == ParallelMethod::None && m_group.HasPeers())
    {
        // Ranks that all train on all the data have no exchange that could carry the answer.
        constexpr size_t stepsBetweenQuestions = 8;
        return m_minibatches % stepsBetweenQuestions == 0 &&
               IsTrueOnAnyRank(m_group, StopSignals::HaveArrived(), "asking whether to stop");
    }
    GetReplica().PollForStop();
    return GetReplica().IsStopAgreed();
}

// Ranks that train separately stop only right after a merge, when their weights are equal.
void EpochTrainer::SaveWithinEpoch(const std::wstring& path, const CNTK::EpochReader& reader)
{
    AccumulateOutputs();
    Dictionary own;
    own.Add(L"reader", reader.GetCheckpointState(), L"minibatches", m_minibatches, L"totals",
            SavedTotals(m_accumulator.Totals(false)));
    Dictionary extensions;
    WithinEpoch.AddTo(extensions)
        .Add(L"epoch", m_epoch, L"method", static_cast<size_t>(m_mode.method), L"ranks", m_group.Size(), L"totals",
             SavedTotals(m_accumulator.Totals(m_mode.method != ParallelMethod::None)), BlockVelocitiesKey,
             m_merger ? m_merger->SavedVelocities(Values::Shared) : ValueList());
    SaveCheckpoint(*m_trainer, GetReplica(), m_group, path, own, extensions);
}

bool EpochTrainer::CanRestoreWithinEpoch(const Dictionary& state) const
{
    const Dictionary* shared = WithinEpoch.FindIn(state);
    return shared && Entry<size_t>(*shared, L"epoch") == m_epoch &&
           Entry<size_t>(*shared, L"method") == static_cast<size_t>(m_mode.method);
}

void EpochTrainer::RestoreWithinEpoch(const std::wstring& path, CNTK::EpochReader& reader)
{
    RestoreCheckpoint(*m_trainer, GetReplica(), m_group, path, [&](const ExternalStates& saved) {
        const auto& shared = Entry<Dictionary>(saved.extensions, WithinEpoch.key);
        const bool hasSameRanks = Entry<size_t>(shared, L"ranks") == m_group.Size();
        const Dictionary& own = hasSameRanks ? saved.own : saved.ofRankZero;
        reader.RestoreFromCheckpoint(Entry<Dictionary>(own, L"reader"));
        m_minibatches = Entry<size_t>(own, L"minibatches");

        // With another rank count, rank 0 takes over the totals that the ranks will add up.
        CNTK::CriterionTotals totals =
            TotalsFrom(Entry<ValueList>(hasSameRanks ? own : shared, L"totals"), m_minibatches);
        if (!hasSameRanks && m_group.Rank() != 0 && m_mode.method != ParallelMethod::None)
            totals.criteria.assign(totals.criteria.size(), {});
        m_accumulator.Resume(totals);
        if (m_merger)
            m_merger->RestoreVelocities(Entry<ValueList>(shared, BlockVelocitiesKey));
    });
    SetSchedules();
    if (m_merger)
        m_merger->BeginEpoch();
}
} // namespace lockstep
