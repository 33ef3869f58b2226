#include "Base/Errors.h"
#include "Graph/Invocation.h"
#include "Lockstep/Trainer.h"

#include <optional>

namespace lockstep
{
class Evaluation
{
public:
    double Mean(const CNTK::FunctionPtr& metric, const Arguments& arguments, const DeviceDescriptor& device,
                bool distributed)
    {
        if (!metric)
            ThrowInvalidArgument("TestMinibatch needs a trainer with an evaluation function");
        if (distributed)
            ThrowNotSupportedYet("a distributed TestMinibatch");
        if (arguments.IsEmpty())
            return 0;
        Invocation& invocation =
            m_invocation && m_invocation->Device() == device ? *m_invocation : Compile(metric, device);
        invocation.Bind(arguments);
        invocation.GetExecution().Run(0, invocation.GetExecutable().plan.steps.size());
        invocation.Release();
        double sum = 0;
        CopyBytes({&sum}, invocation.Sum(0), sizeof sum);
        return sum / static_cast<double>(invocation.Rows(invocation.GetExecutable().request.sums.front()));
    }

private:
    Invocation& Compile(const Variable& metric, const DeviceDescriptor& device)
    {
        return m_invocation.emplace(
            std::make_shared<const Executable>(Request{Request::Mode::Inference, {metric}, {}, {}, {}}),
            BackendFor(device));
    }

    std::optional<Invocation> m_invocation;
};
} // namespace lockstep

namespace CNTK
{
Evaluator::Evaluator(const FunctionPtr& evaluationFunction)
    : m_evaluationFunction(evaluationFunction), m_evaluation(std::make_unique<lockstep::Evaluation>())
{
}

Evaluator::~Evaluator() = default;

double Evaluator::TestMinibatch(const lockstep::MinibatchMap& arguments, const DeviceDescriptor& computeDevice,
                                bool distributed)
{
    return m_evaluation->Mean(m_evaluationFunction, arguments, computeDevice, distributed);
}

double Evaluator::TestMinibatch(const lockstep::ValueMap& arguments, const DeviceDescriptor& computeDevice,
                                bool distributed)
{
    return m_evaluation->Mean(m_evaluationFunction, arguments, computeDevice, distributed);
}
} // namespace CNTK
