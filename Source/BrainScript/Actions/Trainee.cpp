#include "BrainScript/Actions/Trainee.h"

namespace lockstep::brainscript
{
namespace
{
using ParallelMethod = ParallelSettings::Method;

// CNTK sets the nodes whenever the schedule changes, and takes it to start from 0.
std::optional<double> OverrideIn(const PerEpoch<double>& schedule, size_t epoch)
{
    for (size_t earlier = 0; earlier <= std::min(epoch, schedule.values.size()); ++earlier)
        if (schedule[earlier] != 0)
            return schedule[epoch];
    return std::nullopt;
}

void SetEverywhere(cntk::DictionaryValue& value, const std::wstring& key, double number)
{
    if (value.ValueType() == cntk::DictionaryValue::Type::Vector)
        for (cntk::DictionaryValue& item : value.Value<SavedValues>())
            SetEverywhere(item, key, number);
    if (value.ValueType() != cntk::DictionaryValue::Type::Dictionary)
        return;
    for (auto& [name, entry] : value.Value<cntk::Dictionary>())
        if (name == key && entry.ValueType() == cntk::DictionaryValue::Type::Double)
            entry = number;
        else
            SetEverywhere(entry, key, number);
}

// These attributes cannot be set in place, so the model is edited in its saved form.
Network WithTimeConstants(Network network, const TrainingSetup& setup, const cntk::DeviceDescriptor& device)
{
    if (!setup.normalizationTimeConstant && !setup.blendTimeConstant)
        return network;
    cntk::DictionaryValue model = network.model->Serialize();
    if (setup.normalizationTimeConstant)
        SetEverywhere(model, L"normalizationTimeConstant", *setup.normalizationTimeConstant);
    if (setup.blendTimeConstant)
        SetEverywhere(model, L"blendTimeConstant", *setup.blendTimeConstant);
    return NetworkOf(cntk::Function::Deserialize(model.Value<cntk::Dictionary>(), device));
}

cntk::Variable RequiredNode(const Setting& name, const Network& network)
{
    if (!network.nodes.contains(name.Text()))
        name.Refuse(
            fmt::format("is '{}', but the network has no such node{}", name.Text(), SuggestNode(name.Text(), network)));
    return network.nodes.at(name.Text());
}

std::vector<cntk::Variable> CriteriaOf(const Network& network, const SgdSettings& sgd)
{
    const std::vector<cntk::Variable> trained =
        sgd.criterion ? std::vector{RequiredNode(*sgd.criterion, network)} : network.criteria;
    if (trained.empty())
        throw std::runtime_error("the network has no criterion: list one in criterionNodes, or tag it 'criterion'");
    std::vector<cntk::Variable> criteria{trained.front()};
    for (const cntk::Variable& node :
         sgd.evaluation ? std::vector{RequiredNode(*sgd.evaluation, network)} : network.evaluations)
        if (std::ranges::count(trained, node) == 0)
            criteria.push_back(node);
    return WithoutRepeats(criteria);
}
} // namespace

TrainingSetup TrainingSetup::Of(const SgdSettings& sgd, size_t epoch)
{
    const ParallelMethod method = epoch >= sgd.parallel.firstEpoch ? sgd.parallel.method : ParallelMethod::None;
    return {method, method == ParallelMethod::DataParallel ? sgd.parallel.gradientBits[epoch] : 0,
            OverrideIn(sgd.normalizationTimeConstants, epoch), OverrideIn(sgd.blendTimeConstants, epoch)};
}

Trainee::Trainee(Network network, const SgdSettings& sgd, const TrainingSetup& setup, const Session& session)
    : m_sgd(sgd), m_setup(setup), m_session(session),
      m_network(WithTimeConstants(std::move(network), setup, session.options.device)),
      m_criteria(CriteriaOf(m_network, sgd)), m_tally(m_criteria),
      m_learners(sgd, m_network, cntk::Combine({m_criteria.front()}))
{
    std::vector<cntk::LearnerPtr> learners = m_learners.All();
    if (setup.method == ParallelMethod::DataParallel)
        for (cntk::LearnerPtr& learner : learners)
            learner = setup.gradientBits == 0
                          ? cntk::DataParallelDistributedLearner(learner)
                          : CreateQuantizedDataParallelDistributedLearner(
                                cntk::QuantizedMPICommunicator(sgd.parallel.splitsAtZero, true, setup.gradientBits),
                                learner, 0);
    else if (setup.method != ParallelMethod::None)
        m_merger.emplace(sgd.parallel, m_learners, session);
    m_trainer = CreateTrainer(m_tally.Graph(), cntk::Combine({m_criteria.front()}), learners);
}

Scores Trainee::ScoresSoFar()
{
    return m_tally.Read(m_session, m_setup.method == ParallelMethod::DataParallel);
}

Scores Trainee::Train(EpochReader& reader, const EpochPlan& plan, const std::function<void(size_t)>& afterMinibatch)
{
    // Also a rate of 0, because CNTK's models do not keep the rate that they were trained with.
    const double rate = m_sgd.dropoutRates[plan.epoch];
    for (const cntk::FunctionPtr& dropout : PrimitivesNamed(L"Dropout", m_tally.Graph()))
        if (dropout->Attributes()[L"dropoutRate"] != cntk::DictionaryValue(rate))
            dropout->SetAttribute(L"dropoutRate", rate);
    m_learners.BeginEpoch(plan.epoch, plan.rate);
    if (m_setup.gradientBits != 0) // CNTK's epochs begin without residues, which a checkpoint clears.
        std::ranges::for_each(m_trainer->ParameterLearners(), &cntk::Learner::CreateCheckpoint);
    m_tally.Clear();
    if (m_merger)
        m_merger->BeginEpoch();

    // Exact sums do not depend on which worker has which sample.
    const bool isParallel = m_setup.method != ParallelMethod::None;
    const bool isConsecutive = !m_sgd.parallel.readsShares && (m_merger || m_setup.gradientBits != 0);
    const EpochReader::Share share =
        isParallel ? EpochReader::Share{m_session.workers, m_session.rank, isConsecutive} : EpochReader::Share();
    reader.Begin(m_tally.Graph()->Arguments(), plan.epoch, m_sgd.epochSize);
    const size_t start = reader.Position();
    for (size_t count = 1; reader.Position() - start <= plan.trialSamples.value_or(SIZE_MAX); ++count)
    {
        const std::optional<Minibatch> minibatch = reader.Next(plan.minibatchSize, share);
        if (!minibatch)
            break;
        Feed outputs{{m_tally.Graph()->Output(), nullptr}};
        m_trainer->TrainMinibatch(*minibatch, outputs, m_session.options.device);
        m_tally.Add(outputs.begin()->second);
        if (m_merger)
            m_merger->AfterMinibatch(SamplesIn(*minibatch));
        afterMinibatch(count);
    }
    if (m_merger)
        m_merger->EndEpoch();
    return m_tally.Read(m_session, isParallel);
}

LearnerStates Trainee::Save() const
{
    return {m_learners.Save(), m_merger ? m_merger->Save() : SavedValues()};
}

void Trainee::Restore(const LearnerStates& states)
{
    m_learners.Restore(states.learners);
    if (m_merger)
        m_merger->Restore(states.blockVelocities);
}
} // namespace lockstep::brainscript
