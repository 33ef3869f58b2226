#include "Training/Evaluation.h"

#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/MergeCoordinator.h"
#include "Graph/Traversal.h"
#include "Lockstep/Workers.h"
#include "Training/Criteria.h"

#include <algorithm>

namespace lockstep
{
Evaluation::Evaluation(CNTK::FunctionPtr metric, const std::unordered_set<CNTK::ProgressWriterPtr>& writers)
    : m_metric(std::move(metric)), m_writers(writers),
      m_total(std::make_shared<CNTK::Value>(
          std::make_shared<NDArrayView>(DataType::Double, NDShape(), DeviceDescriptor::CPUDevice())))
{
    if (!m_metric)
        return;
    m_counted = SamplesOfMetric(m_metric);
    m_graph = Dependencies(m_metric->Outputs());
}

InvocationPool& Evaluation::PoolFor(const ValueMap& outputs, const DeviceDescriptor& device)
{
    for (InvocationPool& pool : m_pools)
    {
        const std::vector<Variable>& fetched = pool.GetRequest().outputs;
        if (pool.Device() == device && fetched.size() == outputs.size() &&
            std::ranges::all_of(fetched, [&](const Variable& output) { return outputs.contains(output); }))
            return pool;
    }
    Request request{Request::Mode::Inference, {m_metric->Output()}, SortedKeys(outputs), {}, {}, {m_counted}};
    RequireInGraph(request.outputs, m_graph);
    return m_pools.emplace_back(std::move(request), device, m_state);
}

Evaluation::Result Evaluation::TestOwnShare(const Arguments& arguments, ValueMap& outputs,
                                            const DeviceDescriptor& device)
{
    const InvocationPool::Lease invocation = PoolFor(outputs, device).Bind(arguments);
    invocation->CheckOutputStorage(outputs);
    m_positions.Bind(*invocation, arguments.Origin());
    invocation->GetExecution().Run(0, invocation->GetExecutable().plan.steps.size());
    invocation->FetchOutputs(outputs);
    invocation->Store(Executable::Moment::AfterForward);
    invocation->Store(Executable::Moment::AfterPass);
    Result result{0, invocation->CountedRows()};
    CopyBytes({&result.sum}, invocation->Sum(0), sizeof result.sum);
    return result;
}

Evaluation::Result Evaluation::Test(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device,
                                    bool distributed)
{
    if (!m_metric)
        ThrowInvalidArgument("TestMinibatch needs a trainer with an evaluation function");
    if (distributed && !outputs.empty())
        ThrowInvalidArgument("a distributed TestMinibatch cannot fetch outputs: evaluate them on each rank");
    Result result = arguments.IsEmpty() ? Result() : TestOwnShare(arguments, outputs, device);
    if (distributed)
    {
        if (!m_group.collectives)
            m_group = ProcessGroupOf(CNTK::InitializeDistributed());
        constexpr const char* activity = "TestMinibatch";
        MergeCoordinator::Await(m_group, activity);
        std::array<double, 2> totals{result.sum, static_cast<double>(result.samples)};
        m_group.AllReduce(totals, m_group.For(activity));
        result = {totals[0], static_cast<size_t>(totals[1])};
    }
    if (result.samples == 0)
        return result;
    *m_total->Data()->WritableDataBuffer<double>() += result.sum;
    for (const CNTK::ProgressWriterPtr& writer : m_writers)
        writer->UpdateTest(result.samples, m_total);
    return result;
}

void Evaluation::Summarize()
{
    for (const CNTK::ProgressWriterPtr& writer : m_writers)
        writer->WriteTestSummary(m_total);
    m_total->Data()->SetValue(0.0);
}
} // namespace lockstep
