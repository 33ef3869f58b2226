// The built-in learners that make an SGD block's update: one for the parameters of each rate and regularization.
#pragma once

#include "BrainScript/Commands/SgdSettings.h"
#include "BrainScript/Library/Network.h"

namespace lockstep::brainscript
{
using SavedValues = std::vector<cntk::DictionaryValue>;

/// The primitives with this OpName, also those inside blocks.
std::vector<cntk::FunctionPtr> PrimitivesNamed(const std::wstring& operation, const cntk::FunctionPtr& graph);

class LocalLearners
{
public:
    LocalLearners(const SgdSettings& sgd, const Network& network, const cntk::FunctionPtr& criterion);

    const std::vector<cntk::LearnerPtr>& All() const { return m_learners; }
    std::vector<cntk::Parameter> Parameters() const;

    void BeginEpoch(size_t epoch, double rate);

    /// Unlike ResetSmoothedGradients, and like CNTK's SGD, it keeps the rule's count of steps.
    void ResetMomentum();

    SavedValues Save() const;
    void Restore(const SavedValues& saved);

private:
    RuleSettings m_rule;
    std::vector<cntk::LearnerPtr> m_learners;
    std::vector<double> m_multipliers;
};
} // namespace lockstep::brainscript
