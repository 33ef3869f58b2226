#include "BrainScript/Actions/TrainingLog.h"

#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
namespace
{
double SecondsSince(std::chrono::steady_clock::time_point start)
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
} // namespace

TrainingLog::TrainingLog(const TrainCommand& command, const Trainee& trainee, const Session& session)
    : m_command(command), m_log(session.log)
{
    const Network& network = trainee.GetNetwork();
    const cntk::DeviceDescriptor& device = session.options.device;
    m_log.Line("Model has {} nodes. Using {}.", network.nodes.size(),
               device.Type() == cntk::DeviceKind::CPU ? "CPU" : fmt::format("GPU {}", device.Id()));
    for (const cntk::Variable& node : trainee.Criteria())
        m_log.Line("{} criterion: {} = {}", node == trainee.Criteria().front() ? "Training" : "Evaluation",
                   Narrow(node.Name()), OperationOf(node, network));
    size_t weights = 0;
    for (const cntk::Parameter& parameter : trainee.Parameters())
        weights += parameter.Shape().TotalSize();
    m_log.Line("Training {} parameters in {} parameter tensors.", weights, trainee.Parameters().size());

    const ParallelSettings& parallel = command.sgd.parallel;
    using Method = ParallelSettings::Method;
    if (parallel.method == Method::None && session.workers > 1)
        m_log.Warn({},
                   fmt::format("all {} workers train on all the data: to share it, set parallelTrain=true, and give "
                               "the SGD block a ParallelTrain block with a parallelizationMethod",
                               session.workers));
    else if (parallel.method == Method::DataParallel)
        m_log.Line("Parallel training ({} workers) using DataParallelSGD", session.workers);
    else if (parallel.method != Method::None)
        m_log.Line("Parallel training ({} workers) using {}, block size per worker = {} samples", session.workers,
                   parallel.method == Method::ModelAveraging
                       ? "ModelAveraging"
                       : fmt::format("BlockMomentumSGD with block momentum = {:.4f}, block learning rate = {:.4f}",
                                     parallel.BlockMomentum(session.workers), parallel.blockRate),
                   parallel.BlockPerWorker(session.workers));
    if (!command.sgd.tensorBoardFolder.empty() && session.IsMain())
        m_board = std::make_unique<cntk::Internal::TensorBoardFileWriter>(Wide(command.sgd.tensorBoardFolder.string()),
                                                                          network.model);
}

void TrainingLog::BeginEpoch(const EpochPlan& plan, size_t epochSize)
{
    const RuleSettings& rule = m_command.sgd.rule;
    const auto size = static_cast<double>(plan.minibatchSize);
    const bool hasNone = rule.kind == RuleSettings::Kind::AdaGrad || rule.kind == RuleSettings::Kind::RmsProp;
    const double momentum = hasNone                                 ? 0
                            : rule.kind == RuleSettings::Kind::Adam ? std::pow(rule.adamMomentum, 1 / size)
                                                                    : m_command.sgd.momenta[plan.epoch];
    m_log.Line("");
    m_log.Line("Starting Epoch {}: learning rate per sample = {:.8g}  effective momentum = {:f}  momentum as time "
               "constant = {:.1f} samples  momentum per sample = {:.8g}  minibatch size = {}",
               plan.epoch + 1, plan.rate, std::pow(momentum, size), momentum == 0 ? 0 : -1 / std::log(momentum),
               momentum, plan.minibatchSize);
    m_plan = plan;
    m_epochSize = epochSize;
    m_minibatchesShown = 0;
    m_shown = m_plotted = {};
    m_epochStart = m_lastShown = Clock::now();
}

void TrainingLog::AfterMinibatch(size_t count, Trainee& trainee)
{
    const SgdSettings& sgd = m_command.sgd;
    ++m_minibatchesInAll;
    if (!sgd.tensorBoardFolder.empty() && sgd.tensorBoardInterval != 0 &&
        m_minibatchesInAll % sgd.tensorBoardInterval == 0)
    {
        const Scores scores = trainee.ScoresSoFar();
        Plot("minibatch/", ScoresSince(std::exchange(m_plotted, scores), scores), m_minibatchesInAll);
    }
    if (!m_command.progress.IsDue(count))
        return;

    const Scores scores = trainee.ScoresSoFar();
    const Scores recent = ScoresSince(std::exchange(m_shown, scores), scores);
    const double seconds = SecondsSince(std::exchange(m_lastShown, Clock::now()));
    const size_t first = std::exchange(m_minibatchesShown, count) + 1;
    const double done = static_cast<double>(count * m_plan.minibatchSize) / static_cast<double>(m_epochSize);
    if (m_command.progress.isShown)
        m_log.Line(" Epoch[{:2} of {}]-Minibatch[{:4}-{:4}{}]: {}; time = {:.4f}s; samplesPerSecond = {:.1f}",
                   m_plan.epoch + 1, sgd.epochs, first, count,
                   m_epochSize != 0 ? fmt::format(", {:.2f}%", 100 * done) : "", TextOf(recent), seconds,
                   static_cast<double>(recent.front().samples) / seconds);
    if (std::isnan(scores.front().sum) && sgd.adjust.rate != AutoAdjustSettings::Rate::AdjustAfterEpoch)
        RefuseNaN();
}

void TrainingLog::RefuseNaN()
{
    throw std::runtime_error("The training criterion is not a number (NAN): check the data, and the learning rate");
}

void TrainingLog::EndEpoch(const Scores& scores, const TrainingState& state)
{
    m_log.Line("Finished Epoch[{:2} of {}]: [Training] {}; totalSamplesSeen = {}; learningRatePerSample = {:.8g}; "
               "epochTime={:.6g}s",
               m_plan.epoch + 1, m_command.sgd.epochs, TextOf(scores), state.samplesSeen, state.rate,
               SecondsSince(m_epochStart));
    Plot("summary/", scores, m_plan.epoch + 1);
}

void TrainingLog::Validated(const Scores& scores)
{
    m_log.Line("Finished Epoch[{:2} of {}]: [Validate] {}", m_plan.epoch + 1, m_command.sgd.epochs, TextOf(scores));
    Plot("summary/test_", scores, m_plan.epoch + 1);
}

void TrainingLog::Plot(const std::string& prefix, const Scores& scores, size_t step)
{
    if (!m_board)
        return;
    for (const Score& score : scores)
        m_board->WriteValue(Wide(prefix + score.name), static_cast<float>(score.Average()), step);
    m_board->Flush();
}
} // namespace lockstep::brainscript
