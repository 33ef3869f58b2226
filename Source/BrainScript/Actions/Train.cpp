// The action `train`: the loop over epochs.
#include "BrainScript/Actions/AutoAdjust.h"
#include "BrainScript/Actions/TrainingLog.h"
#include "BrainScript/Text/Words.h"

#include <numeric>

namespace lockstep::brainscript
{
namespace
{
using RateMethod = AutoAdjustSettings::Rate;

class TrainingRun
{
public:
    TrainingRun(const TrainCommand& command, const Session& session)
        : m_command(command), m_sgd(command.sgd), m_session(session), m_log(session.log), m_files(m_sgd),
          m_adjuster(m_sgd.adjust)
    {
    }

    void Run()
    {
        const std::optional<size_t> latest = m_command.resumes && m_session.IsMain() ? m_files.Latest() : std::nullopt;
        const size_t modelsMade = m_session.FromMain(latest ? *latest + 1 : 0);
        if (modelsMade == m_sgd.epochs + 1)
        {
            m_log.Line("Final model exists: {}", m_sgd.modelPath.string());
            return m_log.Line("No further training is necessary.");
        }
        EpochReader reader(m_command.reader, m_session.options.device);
        std::optional<EpochReader> validation;
        if (m_command.validation)
            validation.emplace(*m_command.validation, m_session.options.device);
        if (modelsMade == 0)
            Start(reader);
        else
            Resume(modelsMade - 1);
        CheckSettingsAgainstNetwork();

        TrainingLog progress(m_command, *m_trainee, m_session);
        while (m_done < m_sgd.epochs && ChooseRate(reader))
        {
            const EpochPlan plan{m_done, m_state.rate, ChooseMinibatchSize(reader), std::nullopt};
            SuitTraineeToEpoch();
            progress.BeginEpoch(plan, m_sgd.epochSize != 0 ? m_sgd.epochSize : reader.SweepSize().value_or(0));
            Scores scores =
                m_trainee->Train(reader, plan, [&](size_t count) { progress.AfterMinibatch(count, *m_trainee); });
            m_state.samplesSeen += scores.front().samples;
            progress.EndEpoch(scores, m_state);
            if (validation)
            {
                const Scores validated = Evaluate(m_trainee->GetNetwork(), m_trainee->GetTally(), *validation,
                                                  m_sgd.minibatchSizes[m_done], 0, {}, m_session);
                progress.Validated(validated);
                NoteBest(validated);
                scores = m_sgd.adjust.followsValidation ? validated : scores;
            }
            if (!Conclude(scores[m_sgd.adjust.followsEvaluation && scores.size() > 1 ? 1 : 0].Average()))
                break;
        }
        OnMain([&] { CopyBestModels(); });
    }

private:
    void OnMain(const std::function<void()>& work) const
    {
        m_session.RunOnMain([&](const Session::Pulse& /*pulse*/) { work(); });
    }

    void SaveModel(const std::string& path) const { m_trainee->GetNetwork().model->Save(Wide(path)); }

    void Adopt(Network network)
    {
        m_trainee.reset();
        m_trainee = std::make_unique<Trainee>(std::move(network), m_sgd, TrainingSetup::Of(m_sgd, m_done), m_session);
    }

    void SuitTraineeToEpoch()
    {
        if (m_trainee->Setup() == TrainingSetup::Of(m_sgd, m_done))
            return;
        const LearnerStates states = m_trainee->Save();
        Adopt(m_trainee->GetNetwork());
        m_trainee->Restore(states);
    }

    // The first searches compare what they find with these.
    void BeginState()
    {
        m_state.minibatchSize = m_sgd.minibatchSizes[m_done];
        m_state.rate = 0.5 / static_cast<double>(m_state.minibatchSize);
    }

    void Start(EpochReader& reader)
    {
        const Network network = Build(m_command.network, m_session.options);
        if (!network.statistics.empty())
            PrecomputeStatistics(network, reader);
        Adopt(network);
        BeginState();
        OnMain([&] {
            std::filesystem::remove(m_files.Checkpoint(0));
            SaveModel(m_files.Model(0));
        });
    }

    void PrecomputeStatistics(const Network& network, EpochReader& reader) const
    {
        m_log.Line("Precomputing --> {} PreCompute nodes found.", network.statistics.size());
        std::vector<cntk::Variable> operands;
        operands.reserve(network.statistics.size());
        for (const Statistic& statistic : network.statistics)
            operands.push_back(statistic.of);
        const std::vector<cntk::Variable> inputs = Combine(WithoutRepeats(operands))->Arguments();
        bool isInPass = false;
        const auto next = [&]() -> std::optional<Feed> {
            if (!isInPass)
                reader.Begin(inputs, 0, m_sgd.precomputesOnAllData ? 0 : m_sgd.epochSize);
            const std::optional<Minibatch> minibatch = reader.Next(m_sgd.minibatchSizes[0], {});
            isInPass = minibatch.has_value();
            return minibatch ? std::optional(FeedOf(*minibatch)) : std::nullopt;
        };
        Precompute(network, next, m_session.options.device);
        m_log.Line("Precomputing --> Completed.");
    }

    /// Takes the model and the learners' states from the files of the epochs done. It gives the rest of a checkpoint.
    std::optional<TrainingState> Reload()
    {
        Adopt(LoadNetwork(m_files.Model(m_done), m_session.options.device));
        try
        {
            const std::optional<EpochCheckpoint> checkpoint = m_files.LoadCheckpoint(m_done);
            if (!checkpoint)
                return std::nullopt;
            m_trainee->Restore(checkpoint->learners);
            return checkpoint->state;
        }
        catch (const std::exception& error)
        {
            throw std::runtime_error(
                fmt::format("the checkpoint '{}' cannot be restored: {}. Remove it to go on from the model alone",
                            m_files.Checkpoint(m_done), error.what()));
        }
    }

    void Resume(size_t epochsDone)
    {
        m_done = epochsDone;
        m_log.Line("Starting from checkpoint. Loading network from '{}'.", m_files.Model(m_done));
        BeginState();
        if (const std::optional<TrainingState> state = Reload())
        {
            m_state = *state;
            m_recentRates[m_done % m_sgd.adjust.ratesRemembered] = m_state.rate;
            return;
        }
        if (m_done != 0)
            m_log.Warn({}, fmt::format("'{}' is missing or in CNTK's format, so the momentum starts from 0",
                                       m_files.Checkpoint(m_done)));
        if (m_sgd.adjust.rate == RateMethod::AdjustAfterEpoch && m_done >= m_sgd.epochsWithRate)
            throw std::runtime_error(fmt::format(
                "without a checkpoint, AdjustAfterEpoch needs a learning rate for epoch {} in the list", m_done + 1));
    }

    void CheckSettingsAgainstNetwork() const
    {
        const cntk::FunctionPtr& graph = m_trainee->GetTally().Graph();
        if (std::ranges::max(m_sgd.dropoutRates.values) != 0 && PrimitivesNamed(L"Dropout", graph).empty())
            m_log.Warn({}, "dropoutRate has no effect, because the network has no Dropout node");
        if (m_sgd.subminibatches && !PrimitivesNamed(L"BatchNormalization", graph).empty())
            m_sgd.subminibatches->Refuse("is not supported, and would change the statistics of batch normalization");
        if (m_sgd.subminibatches)
            m_log.Warn(m_sgd.subminibatches->Where(),
                       "a minibatch is not divided: the result is the same, but it needs more memory");
    }

    Trial TrialOn(EpochReader& reader)
    {
        return [this, &reader](double rate, size_t size) {
            SuitTraineeToEpoch();
            const EpochPlan plan{m_done, rate, size, SamplesOfTrial(m_sgd, m_done)};
            const Scores scores = m_trainee->Train(reader, plan, [](size_t /*count*/) {});
            m_log.Line(" Finished Mini-Epoch[{}]: {}; learningRatePerSample = {:.8g}; minibatchSize = {}", m_done + 1,
                       TextOf(scores), rate, size);
            Reload();
            return scores.front().Average();
        };
    }

    /// False if it has become too small to go on.
    bool ChooseRate(EpochReader& reader)
    {
        if (m_sgd.adjust.rate == RateMethod::Scheduled || m_done < m_sgd.epochsWithRate)
        {
            m_state.rate = m_sgd.rates[m_done];
        }
        else if (m_sgd.adjust.rate == RateMethod::SearchBeforeEpoch)
        {
            double largest = 0;
            for (const auto& [slot, rate] : m_recentRates)
                largest = std::max(largest, rate);
            const double rate = SearchRate(m_sgd, m_done, largest, m_state.previousCriterion, TrialOn(reader), m_log);
            m_rateChange = rate / m_state.rate;
            m_recentRates[m_done % m_sgd.adjust.ratesRemembered] = m_state.rate = rate;
        }
        if (m_state.rate >= m_sgd.leastRate)
            return true;
        m_log.Line("Learn Rate Per Sample for Epoch[{}] = {:.8g} is less than minLearningRatePerSample {:.8g}. "
                   "Training complete.",
                   m_done + 1, m_state.rate, m_sgd.leastRate);
        if (m_sgd.adjust.rate != RateMethod::Scheduled)
            OnMain([&] { SaveModel(m_sgd.modelPath); });
        return false;
    }

    size_t ChooseMinibatchSize(EpochReader& reader)
    {
        if (!m_sgd.adjust.adjustsMinibatch || m_done < m_sgd.minibatchSizes.values.size())
            return m_sgd.minibatchSizes[m_done];
        const size_t size = SearchMinibatchSize(m_sgd, m_done, m_state, m_rateChange, TrialOn(reader), m_log);
        if (size != std::exchange(m_state.minibatchSize, size))
            m_log.Line("Minibatch size adapted to {}.", size);
        return size;
    }

    /// Judges the epoch that has just been trained, and saves it or takes it back. False if training is to end.
    bool Conclude(double criterion)
    {
        const size_t interval = m_sgd.adjust.interval;
        const bool endsInterval = ++m_done % interval == 0;
        std::vector<double>& criteria = m_state.criteria;
        criteria.push_back(criterion);
        const double mean = std::reduce(criteria.begin(), criteria.end()) / static_cast<double>(criteria.size());
        if (endsInterval)
            criteria.clear();

        const bool adjusts =
            m_sgd.adjust.rate == RateMethod::AdjustAfterEpoch && m_done > m_sgd.epochsWithRate && endsInterval;
        if (!adjusts && std::isnan(mean))
            TrainingLog::RefuseNaN();
        const bool rollsBack = adjusts && m_adjuster.NeedsRollback(m_state.previousCriterion, mean);
        if (rollsBack)
        {
            m_done -= interval;
            if (const std::pair attempt(m_done, m_state.rate); std::exchange(m_lastRollback, attempt) == attempt)
                throw std::runtime_error(fmt::format(
                    "AdjustAfterEpoch would repeat epoch {} for ever at the rate {:.8g}: lower learnRateDecreaseFactor "
                    "or the listed rate, or set loadBestModel = false",
                    m_done + 1, m_state.rate));
            m_log.Line("Loading (rolling back to) previous model with best training-criterion value: {}.",
                       m_files.Model(m_done));
            m_state = Reload().value_or(TrainingState{0, m_state.rate, HUGE_VAL, m_state.minibatchSize, {}});
            m_session.communicator->Barrier(); // Rank 0 will replace the checkpoint that all are reading.
        }
        if (adjusts && !m_adjuster.Adjust(mean, m_state, m_log))
        {
            m_unsavedEpoch = m_done;
            OnMain([&] { SaveModel(m_sgd.modelPath); });
            m_log.Line("Finished training and saved final model");
            return false;
        }
        if (endsInterval && !rollsBack)
            m_state.previousCriterion = mean;
        m_session.communicator->Barrier();
        OnMain([&] { Save(rollsBack); });
        return true;
    }

    // The checkpoint comes first, so that the latest model has one whenever the job dies.
    void Save(bool hasRolledBack) const
    {
        const size_t interval = m_sgd.adjust.interval;
        for (size_t undone = m_done + interval - 1; hasRolledBack && undone > m_done; --undone)
        {
            std::filesystem::remove(m_files.Model(undone));
            std::filesystem::remove(m_files.Checkpoint(undone));
        }
        m_files.SaveCheckpoint(m_done, m_state, m_trainee->Save());
        if (hasRolledBack)
            return;
        if (m_command.progress.isShown)
            m_log.Line("SGD: Saving checkpoint model '{}'", m_files.Model(m_done));
        SaveModel(m_files.Model(m_done));
        if (m_sgd.keepsCheckpoints)
            return;
        const bool mayRollBack = m_sgd.adjust.rate == RateMethod::AdjustAfterEpoch && m_sgd.adjust.rollsBack;
        if (!mayRollBack || (m_done - 1) % interval != 0)
            std::filesystem::remove(m_files.Checkpoint(m_done - 1));
        if (mayRollBack && m_done % interval == 0)
            std::filesystem::remove(m_files.Checkpoint(m_done - interval));
    }

    void NoteBest(const Scores& scores)
    {
        for (const Score& score : m_sgd.savesBestModels ? scores : Scores())
            if (!m_state.best.contains(score.name) || score.Average() < m_state.best[score.name].score)
                m_state.best[score.name] = {score.Average(), m_done + 1};
    }

    void CopyBestModels() const
    {
        for (const auto& [name, best] : m_state.best)
        {
            const std::string own = m_files.Model(best.epochsDone);
            const bool isKept = best.epochsDone != m_unsavedEpoch && std::filesystem::exists(own);
            const std::string from = isKept ? own : m_sgd.modelPath.string();
            const std::string to = m_sgd.modelPath.string() + "_" + name;
            cntk::Function::Load(Wide(from), cntk::DeviceDescriptor::CPUDevice())->Save(Wide(to));
            m_log.Line("Best epoch for criterion '{}' is {} and model {} copied to {}", name, best.epochsDone, from,
                       to);
        }
    }

    const TrainCommand& m_command;
    const SgdSettings& m_sgd;
    const Session& m_session;
    const JobLog& m_log;
    EpochFiles m_files;
    RateAdjuster m_adjuster;
    std::unique_ptr<Trainee> m_trainee;
    size_t m_done = 0;
    TrainingState m_state;
    std::optional<std::pair<size_t, double>> m_lastRollback; // To which epoch, and from which rate.
    std::optional<size_t> m_unsavedEpoch;                    // AdjustAfterEpoch saved it only as the final model.
    std::map<size_t, double> m_recentRates;
    double m_rateChange = 1;
};
} // namespace

void Run(const TrainCommand& command, const Session& session)
{
    TrainingRun(command, session).Run();
}
} // namespace lockstep::brainscript
