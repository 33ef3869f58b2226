// The actions `test` and `cv`.
#include "BrainScript/Actions/Tally.h"

#include <thread>

namespace lockstep::brainscript
{
namespace
{
std::string WithPerplexities(const Scores& scores, const Network& network)
{
    const std::vector<std::string> entropies{"CrossEntropyWithSoftmax", "CrossEntropy",
                                             "ClassBasedCrossEntropyWithSoftmax", "NCEBasedCrossEntropyWithSoftmax"};
    std::string text;
    for (const Score& score : scores)
    {
        text += (text.empty() ? "" : "; ") + score.Text();
        const auto node = network.nodes.find(score.name);
        if (node != network.nodes.end() && std::ranges::count(entropies, OperationOf(node->second, network)) != 0)
            text += fmt::format("; perplexity = {:.8f}", std::exp(score.Average()));
    }
    return text;
}

Scores TestNetwork(const Network& network, const TestCommand& command, EpochReader& reader, const Session& session)
{
    std::vector<cntk::Variable> criteria = network.evaluations;
    criteria.insert(criteria.end(), network.criteria.begin(), network.criteria.end());
    const std::vector<cntk::Variable> nodes = NodesNamed(command.pass.nodes, network, criteria, session.log);
    if (nodes.empty())
        throw std::runtime_error("the network has no evaluation or criterion node: name some with evalNodeNames");
    for (const Setting& name : command.pass.nodes)
        if (network.nodes.contains(name.Text()) && network.nodes.at(name.Text()).Shape().TotalSize() != 1)
            name.Refuse(fmt::format("has '{}', which gives more than one number for a sample", name.Text()));
    Tally tally(nodes);
    return Evaluate(network, tally, reader, command.pass.minibatchSize, command.pass.epochSize, command.progress,
                    session);
}
} // namespace

Scores Evaluate(const Network& network, Tally& tally, EpochReader& reader, size_t minibatchSize, size_t epochSize,
                const ProgressSettings& progress, const Session& session)
{
    tally.Clear();
    reader.Begin(tally.Graph()->Arguments(), 0, epochSize);
    size_t minibatches = 0;
    size_t minibatchesShown = 0;
    Scores shown;
    const auto show = [&] {
        const Scores scores = tally.Read(session, true);
        session.log.Line("Minibatch[{}-{}]: {}", minibatchesShown + 1, minibatches, TextOf(ScoresSince(shown, scores)));
        minibatchesShown = minibatches;
        shown = scores;
    };
    while (const std::optional<Minibatch> minibatch = reader.Next(minibatchSize, {session.workers, session.rank}))
    {
        Feed outputs{{tally.Graph()->Output(), nullptr}};
        if (SamplesIn(*minibatch) != 0)
            tally.Graph()->Evaluate(FeedOf(*minibatch), outputs, session.options.device);
        tally.Add(outputs.begin()->second);
        if (progress.IsDue(++minibatches) && progress.isShown)
            show();
    }
    if (progress.isShown && minibatchesShown != minibatches)
        show();
    Scores scores = tally.Read(session, true);
    session.log.Line("Final Results: Minibatch[1-{}]: {}", minibatches, WithPerplexities(scores, network));
    return scores;
}

void Run(const TestCommand& command, const Session& session)
{
    const Network network = NetworkFor(command.pass, session);
    EpochReader reader(command.pass.reader, session.options.device);
    TestNetwork(network, command, reader, session);
}

void Run(const CrossValidationCommand& command, const Session& session)
{
    const std::string last = command.test.pass.modelPath;
    const auto exists = [&](const std::string& path) { return session.FromMain(std::filesystem::exists(path)) != 0; };
    EpochReader reader(command.test.pass.reader, session.options.device);
    std::vector<std::pair<double, std::string>> best;
    bool hasTestedLast = false;
    for (size_t epoch = command.firstEpoch; epoch <= command.lastEpoch; epoch += command.step)
    {
        std::string path = fmt::format("{}.{}", last, epoch);
        if (!exists(path))
        {
            session.log.Line("Model {} does not exist.", path);
            if (hasTestedLast || !exists(last))
                continue;
            path = last;
            hasTestedLast = true;
        }
        session.log.Line("Model {} -->", path);
        const Scores scores = TestNetwork(LoadNetwork(path, session.options.device), command.test, reader, session);
        best.resize(scores.size(), {HUGE_VAL, path});
        for (size_t i = 0; i < scores.size(); ++i)
            if (scores[i].Average() < best[i].first)
                best[i] = {scores[i].Average(), path};
        std::this_thread::sleep_for(std::chrono::seconds(command.pauseSeconds));
    }
    if (best.empty())
        throw std::runtime_error(fmt::format("there is no model to test: '{}' has none of these epochs", last));
    session.log.Line("Best models:");
    session.log.Line("------------");
    for (size_t i = 0; i < best.size(); ++i)
        session.log.Line("Based on Err[{}]: Best model = {} with min err {:.8g}", i, best[i].second, best[i].first);
}
} // namespace lockstep::brainscript
