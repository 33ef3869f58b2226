// Adding up criteria over minibatches, and showing them as CNTK's log does.
#pragma once

#include "BrainScript/Actions/EpochReader.h"
#include "BrainScript/Actions/Session.h"

namespace lockstep::brainscript
{
struct Score
{
    double Average() const { return samples != 0 ? sum / static_cast<double>(samples) : 0; }

    /// "errs = 12.500% * 40".
    std::string Text() const;

    std::string name;
    double sum = 0;
    size_t samples = 0;
};

using Scores = std::vector<Score>;

std::string TextOf(const Scores& scores);
Scores ScoresSince(const Scores& earlier, Scores now);

class Tally
{
public:
    explicit Tally(const std::vector<cntk::Variable>& nodes);

    /// Its one output has the sum and the sample count of each node.
    const cntk::FunctionPtr& Graph() const { return m_graph; }

    void Add(const cntk::ValuePtr& output);
    void Clear();

    /// Every worker calls it, if it is over all of them.
    Scores Read(const Session& session, bool isOverAllWorkers);

private:
    void Settle();

    std::vector<std::string> m_names;
    cntk::FunctionPtr m_graph;
    std::vector<cntk::ValuePtr> m_waiting; // Reading each at once would make a GPU wait.
    std::vector<double> m_totals;
};

/// One pass, shared among the workers, that ends in the line "Final Results".
Scores Evaluate(const Network& network, Tally& tally, EpochReader& reader, size_t minibatchSize, size_t epochSize,
                const ProgressSettings& progress, const Session& session);
} // namespace lockstep::brainscript
