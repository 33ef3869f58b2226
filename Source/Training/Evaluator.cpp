#include "Base/Errors.h"
#include "Graph/InvocationPool.h"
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
        InvocationPool& pool = m_pool && m_pool->Device() == device
                                   ? *m_pool
                                   : m_pool.emplace(Request{Request::Mode::Inference, {metric}, {}, {}, {}}, device);
        const InvocationPool::Lease invocation = pool.Bind(arguments);
        m_positions.Bind(*invocation, arguments.Origin());
        invocation->GetExecution().Run(0, invocation->GetExecutable().plan.steps.size());
        invocation->Store(Executable::Moment::AfterPass);
        double sum = 0;
        CopyBytes({&sum}, invocation->Sum(0), sizeof sum);
        return sum / static_cast<double>(invocation->Rows(pool.GetRequest().sums.front()));
    }

private:
    std::optional<InvocationPool> m_pool;
    PositionCounter m_positions;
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
