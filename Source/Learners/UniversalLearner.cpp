// A learner whose rule is a graph that assigns to the parameters.
#include "Execution/Invocation/InvocationPool.h"
#include "Learners/BuiltInLearner.h"
#include "Serialization/Entries.h"
#include "Serialization/StoredValues.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
// This entry holds the constants that the rule's graph assigns to. CNTK leaves them out of its checkpoints.
constexpr Extension RuleState{L"lockstep_rule_state", 1};

class GraphLearner final : public BuiltInLearner
{
public:
    GraphLearner(const std::vector<Parameter>& parameters, const std::vector<Variable>& gradients,
                 const FunctionPtr& rule)
        : BuiltInLearner(parameters, 1.0, {}, {})
    {
        if (!rule || gradients.size() != parameters.size())
            ThrowInvalidArgument("UniversalLearner needs a function, and a gradient for each of its {} parameters",
                                 parameters.size());
        std::vector<Variable> leaves = rule->Inputs();
        for (size_t i = 0; i < parameters.size(); ++i)
        {
            if (std::erase(leaves, parameters[i]) == 0)
                ThrowInvalidArgument("UniversalLearner: the function does not use {}", Describe(parameters[i]));
            if (!gradients[i].IsConstant() || gradients[i].GetDataType() != parameters[i].GetDataType() ||
                gradients[i].Shape().TotalSize() != parameters[i].Shape().TotalSize())
                ThrowInvalidArgument(
                    "UniversalLearner: the gradient of {} must be a constant of its shape and type, but is {}",
                    Describe(parameters[i]), Describe(gradients[i]));
            std::erase(leaves, gradients[i]);
            m_gradients.emplace_back(gradients[i]);
        }
        for (const Variable& leaf : leaves)
            if (!leaf.IsConstant() && !leaf.IsParameter())
                ThrowInvalidArgument("UniversalLearner: the function depends on {}, which nothing feeds",
                                     Describe(leaf));
        m_remembered = Writable(std::move(leaves));
        m_pool = std::make_unique<InvocationPool>(Request{Request::Mode::Inference, {}, rule->Outputs(), {}, {}},
                                                  DeviceOf(parameters));
    }

    std::string Description() const override
    {
        return fmt::format("a universal learner with {} values of its own\n", m_remembered.size());
    }

    std::vector<Variable> OwnValues() const override { return m_remembered; }

    Dictionary Checkpoint(Values values) override
    {
        Dictionary checkpoint = BuiltInLearner::Checkpoint(values);
        Dictionary& saved = RuleState.AddTo(checkpoint);
        for (size_t i = 0; i < m_remembered.size(); ++i)
            StoreValue(saved, m_remembered, i, values);
        return checkpoint;
    }

    void RestoreFromCheckpoint(const Dictionary& checkpoint) override
    {
        const Dictionary* saved = RuleState.FindIn(checkpoint);
        if (saved && saved->Size() != 1 + m_remembered.size())
            ThrowRuntimeError("the learner's function has {} values of its own, but the checkpoint has {}",
                              m_remembered.size(), saved->Size() - 1);
        if (saved)
            CheckValues(*saved, m_remembered);
        BuiltInLearner::RestoreFromCheckpoint(checkpoint);
        if (saved)
            RestoreValues(*saved, m_remembered);
    }

private:
    void PrepareUpdate(Gradients& sums, double /*samples*/, WeightPartition& /*partition*/) override
    {
        sums.MakeAllDense();
        for (size_t i = 0; i < m_parameters.size(); ++i)
        {
            NDArrayView& target = *m_gradients[i].Value();
            CopyBytes({WritableBytesOf(target), target.Device()}, {sums.Dense(i), m_parameters[i].Value()->Device()},
                      ByteSize(target.GetDataType(), target.Shape()));
            m_gradients[i].RecordValueUpdate();
        }
    }

    void UpdateWeights(Gradients& /*sums*/, double /*samples*/, WeightPartition& /*partition*/,
                       const NonFiniteMarks& /*marks*/) override
    {
        const ValueMap none;
        const InvocationPool::Lease invocation = m_pool->Bind(none);
        if (invocation->GetExecutable().IsRandom())
            invocation->BindPositions(m_minibatchCount, m_minibatchCount);
        invocation->GetExecution().Run(0, invocation->GetExecutable().plan.steps.size());
        invocation->Store(Executable::Moment::AfterPass);
    }

    std::unique_ptr<InvocationPool> m_pool;
    std::vector<Constant> m_gradients;
    std::vector<Variable> m_remembered;
};
} // namespace

LearnerPtr UniversalLearner(const std::vector<Parameter>& parameters, const std::vector<Variable>& gradients,
                            FunctionPtr updateFunc) // NOLINT(performance-unnecessary-value-param): CNTK's signature
{
    return std::make_shared<GraphLearner>(parameters, gradients, updateFunc);
}

LearnerPtr UniversalLearner(const std::vector<Parameter>& parameters, const ParameterUpdateFunctor& func)
{
    std::vector<Variable> gradients;
    std::vector<Variable> outputs;
    for (const Parameter& parameter : parameters)
    {
        const DeviceDescriptor device = parameter.Value()->Device();
        gradients.push_back(Constant(parameter.Shape(), parameter.GetDataType(), 0.0, device, L"gradient"));
        const FunctionPtr update = func ? func(parameter, gradients.back()) : nullptr;
        if (!update)
            ThrowInvalidArgument("UniversalLearner: there is no update function for {}", Describe(parameter));
        std::ranges::copy(update->Outputs(), std::back_inserter(outputs));
    }
    return UniversalLearner(parameters, gradients, outputs.empty() ? nullptr : Combine(outputs));
}
} // namespace CNTK
