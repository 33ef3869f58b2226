// The function for a `train` command.
#include "BrainScript/Port/Program.h"
#include "BrainScript/Text/Words.h"

#include <fmt/format.h>

namespace lockstep::brainscript::port
{
namespace
{
using Method = ParallelSettings::Method;

bool Merges(const ParallelSettings& parallel)
{
    return parallel.method == Method::ModelAveraging || parallel.method == Method::BlockMomentum;
}

template <typename T>
bool IsEverSet(const PerEpoch<T>& schedule)
{
    return std::ranges::any_of(schedule.values, [](T value) { return value != 0; });
}

bool Quantizes(const ParallelSettings& parallel)
{
    return parallel.method == Method::DataParallel && IsEverSet(parallel.gradientBits);
}

void RefuseWhatHasNoCounterpart(const SgdSettings& sgd, const std::string& command)
{
    const auto refuse = [&](bool isAsked, const char* setting, const char* advice) {
        if (isAsked)
            throw std::runtime_error(fmt::format("cannot port {} of the command '{}': {}", setting, command, advice));
    };
    refuse(sgd.adjust.rate != AutoAdjustSettings::Rate::Scheduled, "autoAdjustLR",
           "set it to None, and list the rates that a run with `cntk` has logged");
    refuse(sgd.adjust.adjustsMinibatch, "autoAdjustMinibatch",
           "set it to false, and list the sizes that a run with `cntk` has logged");
    refuse(IsEverSet(sgd.normalizationTimeConstants), "batchNormalizationTimeConstant",
           "give normalizationTimeConstant to the layers instead");
    refuse(IsEverSet(sgd.blendTimeConstants), "batchNormalizationBlendTimeConstant",
           "give blendTimeConstant to the layers instead");
    refuse(!sgd.parallel.readsShares && (Quantizes(sgd.parallel) || Merges(sgd.parallel)),
           "distributedMBReading = false", "set it to true, which only changes the rank that gets each sample");
    refuse(sgd.savesBestModels, "saveBestModelPerCriterion", "set it to false: the model of every epoch is kept");
    refuse(sgd.subminibatches.has_value(), "maxSamplesInRAM or numSubminibatches",
           "remove it, or call ComputeGradients on the parts of a minibatch");
}

std::vector<cntk::Variable> ScoresOf(const Network& network, const SgdSettings& sgd, const std::string& command)
{
    const auto chosen = [&](const std::optional<Setting>& name, const std::vector<cntk::Variable>& own) {
        if (name && !network.nodes.contains(name->Text()))
            name->Refuse(fmt::format("is '{}', but the network has no such node", name->Text()));
        return name ? std::vector{network.nodes.at(name->Text())} : own;
    };
    const std::vector<cntk::Variable> criteria = chosen(sgd.criterion, network.criteria);
    if (criteria.empty())
        throw std::runtime_error(fmt::format("the network of the command '{}' has no criterion", command));
    std::vector<cntk::Variable> scores{criteria.front()};
    for (const cntk::Variable& node : chosen(sgd.evaluation, network.evaluations))
        if (std::ranges::count(criteria, node) + std::ranges::count(scores, node) == 0)
            scores.push_back(node);
    return scores;
}

// The ways to distribute a learner, each with the epoch from which it holds. An empty one leaves it as it is.
std::vector<std::pair<size_t, std::string>> PhasesOf(const SgdSettings& sgd)
{
    const ParallelSettings& parallel = sgd.parallel;
    std::vector<std::pair<size_t, std::string>> phases;
    const size_t settled = std::max(parallel.firstEpoch + 1, parallel.gradientBits.values.size());
    for (size_t epoch = 0; epoch < std::clamp<size_t>(sgd.epochs, 1, settled); ++epoch)
    {
        std::string way;
        if (parallel.method == Method::DataParallel && epoch >= parallel.firstEpoch)
            way = parallel.gradientBits[epoch] == 0 ? "DataParallelDistributedLearner(learner)"
                                                    : fmt::format("CreateQuantizedDataParallelDistributedLearner("
                                                                  "QuantizedMPICommunicator({}, true, {}), learner, 0)",
                                                                  parallel.splitsAtZero, parallel.gradientBits[epoch]);
        if (phases.empty() || phases.back().second != way)
            phases.emplace_back(epoch, way);
    }
    return phases;
}

// Those before the loop, and those at the start of each epoch.
std::pair<std::string, std::string> TrainerStatements(const SgdSettings& sgd)
{
    const std::vector<std::pair<size_t, std::string>> phases = PhasesOf(sgd);
    if (phases.size() == 1 && phases[0].second.empty())
        return {"    const TrainerPtr trainer = CreateTrainer(totals.Graph(), criterion, learners);\n", ""};
    const auto loop = [](const std::string& indent, const std::string& body) {
        return fmt::format(
            "{0}std::vector<LearnerPtr> distributed;\n{0}for (const LearnerPtr& learner : learners)\n{1}", indent,
            body);
    };
    if (phases.size() == 1)
        return {loop("    ", fmt::format("        distributed.push_back({});\n", phases[0].second)) +
                    "    const TrainerPtr trainer = CreateTrainer(totals.Graph(), criterion, distributed);\n",
                ""};
    std::string choice;
    std::string changes = "!trainer";
    for (size_t i = 0; i < phases.size(); ++i)
    {
        choice += i + 1 == phases.size()
                      ? "                else\n"
                      : fmt::format("                {}if (epoch < {})\n", i == 0 ? "" : "else ", phases[i + 1].first);
        choice += fmt::format("                    distributed.push_back({});\n",
                              phases[i].second.empty() ? "learner" : phases[i].second);
        changes += i == 0 ? "" : fmt::format(" || epoch == {}", phases[i].first);
    }
    return {"    TrainerPtr trainer;\n",
            fmt::format("        if ({})\n        {{\n{}            trainer = CreateTrainer(totals.Graph(), criterion, "
                        "distributed);\n        }}\n",
                        changes, loop("            ", choice))};
}

std::string MergerStatements(const ParallelSettings& parallel)
{
    const std::string period = fmt::format("    const size_t blockSizePerWorker = {}{};\n", parallel.blockSize,
                                           parallel.isBlockPerWorker ? "" : " / WorkerCount()");
    if (parallel.method == Method::ModelAveraging)
        return period + "    Merger merger(learners, blockSizePerWorker);\n";
    std::string momentum = parallel.blockMomentum ? NumberText(*parallel.blockMomentum) : "1 - 1.0 / WorkerCount()";
    if (parallel.blockTimeConstant)
        momentum = *parallel.blockTimeConstant == 0
                       ? "0"
                       : fmt::format("std::exp(-1.0 * blockSizePerWorker * WorkerCount() / {})",
                                     NumberText(*parallel.blockTimeConstant));
    else if (!parallel.isBlockPerWorker)
        momentum =
            fmt::format("std::pow({}, 1.0 * blockSizePerWorker * WorkerCount() / {})", momentum, parallel.blockSize);
    return period + fmt::format("    Merger merger(learners, blockSizePerWorker, Merger::BlockMomentum{{.momentum = "
                                "{}, .learningRate = {}, "
                                ".useNesterov = {}, .resetLocalMomentum = {}}});\n",
                                momentum, NumberText(parallel.blockRate), parallel.isBlockNesterov,
                                parallel.resetsLocalMomentum);
}

std::string LoopStatements(const TrainCommand& command, const std::string& atEpochStart, const std::string& validation)
{
    const ParallelSettings& parallel = command.sgd.parallel;
    const bool merges = Merges(parallel);
    const bool startsLate = parallel.method != Method::None && parallel.firstEpoch != 0;
    const std::string isParallel = startsLate                        ? "isParallel"
                                   : parallel.method == Method::None ? "/*isShared=*/false"
                                                                     : "/*isShared=*/true";
    const auto merging = [&](const std::string& indent, const char* call) {
        return !merges
                   ? ""
                   : fmt::format("{}{}merger.{};\n", startsLate ? indent + "if (isParallel)\n    " : "", indent, call);
    };

    std::string text = fmt::format("    for (size_t epoch = {}; epoch < maxEpochs; ++epoch)\n    {{\n",
                                   command.resumes ? "checkpoint.Restore()" : "0");
    if (startsLate)
        text += fmt::format("        const bool isParallel = epoch >= {};\n", parallel.firstEpoch);
    text += atEpochStart;
    text += command.sgd.rule.kind == RuleSettings::Kind::Adam
                ? "        BeginEpoch(learners, epoch, /*skipsBiasCorrection=*/true);\n"
                : "        BeginEpoch(learners, epoch);\n";
    if (Quantizes(parallel))
        text += "        for (const LearnerPtr& learner : trainer->ParameterLearners())\n"
                "            learner->CreateCheckpoint(); // This clears what quantization has left over, as "
                "BrainScript does.\n";
    text += merging("        ", "BeginEpoch()");
    text += fmt::format("        data.Begin(epoch);\n"
                        "        while (const auto minibatch = data.Next(At(minibatchSizes, epoch), {}))\n        {{\n"
                        "            auto outputs = totals.Request();\n"
                        "            trainer->TrainMinibatch(*minibatch, outputs);\n"
                        "            totals.Add(outputs);\n{}        }}\n{}",
                        isParallel, merging("            ", "AfterMinibatch(*minibatch)"),
                        merging("        ", "EndEpoch()"));
    text += fmt::format("        Report(\"Finished Epoch[%2zu of %zu]: [Training] %s\", epoch + 1, maxEpochs, "
                        "totals.Take({}).c_str());\n",
                        isParallel);
    if (!validation.empty())
        text += fmt::format("        const std::string validated = Evaluate(totals, {}, At(minibatchSizes, epoch));\n"
                            "        Report(\"Finished Epoch[%2zu of %zu]: [Validate] %s\", epoch + 1, maxEpochs, "
                            "validated.c_str());\n",
                            validation);
    return text + "        checkpoint.Save(epoch + 1, maxEpochs);\n    }\n";
}

std::string EpochStatements(const SgdSettings& sgd)
{
    size_t epochs = sgd.epochs;
    for (size_t epoch = std::min(sgd.epochs, sgd.rates.values.size()); epoch > 0; --epoch)
        if (sgd.rates[epoch - 1] < sgd.leastRate)
            epochs = epoch - 1;
    return fmt::format("    constexpr size_t maxEpochs = {};{}\n    constexpr size_t epochSize = {};{}\n"
                       "    const std::vector<size_t> minibatchSizes{}; // Over all workers.\n",
                       epochs, epochs == sgd.epochs ? "" : " // The next rate is below minLearningRatePerSample.",
                       sgd.epochSize, sgd.epochSize == 0 ? " // A sweep." : "",
                       EpochList(sgd.minibatchSizes.values, epochs));
}
} // namespace

std::string PortTraining(const TrainCommand& command, const std::string& name, const Network& network,
                         const std::vector<cntk::Variable>& tested, Program& program)
{
    const SgdSettings& sgd = command.sgd;
    RefuseWhatHasNoCounterpart(sgd, name);
    std::vector<cntk::Variable> others = tested;
    for (const std::vector<cntk::Variable>* role : {&network.criteria, &network.evaluations, &network.outputs})
        others.insert(others.end(), role->begin(), role->end());
    std::string space = name.ends_with("Network") ? name : name + "Network";
    space[0] = static_cast<char>(std::tolower(space[0]));
    const PortedNetwork ported = PortNetwork(network, ScoresOf(network, sgd, name), others,
                                             Unrounded(sgd.dropoutRates[0]), program.functions.Like(space), program);
    const std::string reader = PortReader(command.reader, name + "Reader", program);
    const std::string validation =
        command.validation ? PortReader(*command.validation, name + "CvReader", program) : "";

    std::string text = fmt::format("    const std::wstring modelPath = {};\n", QuotedWide(sgd.modelPath.string()));
    if (command.resumes)
        text += "    if (IsTrained(modelPath))\n        return;\n";
    text += EpochStatements(sgd);
    auto [beforeLoop, atEpochStart] = TrainerStatements(sgd);
    if (const std::string rates = EpochList(sgd.dropoutRates.values, sgd.epochs); rates.find(',') != std::string::npos)
    {
        program.helpers.insert(Helper::Dropout);
        text += fmt::format("    const std::vector<double> dropoutRates{};\n", rates);
        atEpochStart += "        SetDropoutRate(network.model, At(dropoutRates, epoch));\n";
    }

    text += fmt::format("\n    const Network network = {};\n", ported.call);
    if (!network.statistics.empty())
    {
        program.helpers.insert(Helper::Statistics);
        text += fmt::format("    Precompute(network.statistics, {}, {});\n", reader,
                            sgd.precomputesOnAllData ? "/*samples=*/0" : "epochSize");
    }
    text += "    const FunctionPtr criterion = network.scores.front();\n    Totals totals(network.scores);\n";
    text += fmt::format("    Epochs data({}, epochSize, totals.Graph());\n\n", reader);
    text += PortLearners(sgd, ported.rateMultipliers, program) + beforeLoop;
    if (Merges(sgd.parallel))
    {
        program.helpers.insert(Helper::Merger);
        text += MergerStatements(sgd.parallel);
    }
    text += fmt::format("\n    const Checkpoint checkpoint{{modelPath, network.model, learners{}}};\n",
                        sgd.parallel.method == Method::BlockMomentum ? ", merger.Velocities()" : "");
    return text + LoopStatements(command, atEpochStart, validation);
}
} // namespace lockstep::brainscript::port
