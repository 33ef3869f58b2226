#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/DataCheck.h"
#include "Training/Evaluation.h"

using namespace lockstep;

namespace CNTK
{
Evaluator::Evaluator(const FunctionPtr& evaluationFunction, const std::vector<ProgressWriterPtr>& progressWriters,
                     bool initializeCombined)
    : m_evaluationFunction(evaluationFunction), m_progressWriters(progressWriters.begin(), progressWriters.end()),
      m_evaluation(std::make_unique<Evaluation>(evaluationFunction, m_progressWriters))
{
    if (!evaluationFunction && initializeCombined)
        ThrowInvalidArgument("CreateEvaluator: the evaluation function is null");
    if (m_progressWriters.contains(nullptr))
        ThrowInvalidArgument("one of the progress writers is null");
}

Evaluator::~Evaluator() = default;

double Evaluator::TestMinibatch(const MinibatchMap& arguments, const DeviceDescriptor& computeDevice, bool distributed)
{
    ValueMap none;
    return TestMinibatch(arguments, none, computeDevice, distributed);
}

double Evaluator::TestMinibatch(const ValueMap& arguments, const DeviceDescriptor& computeDevice, bool distributed)
{
    ValueMap none;
    return TestMinibatch(arguments, none, computeDevice, distributed);
}

double Evaluator::TestMinibatch(const MinibatchMap& arguments, ValueMap& outputsToFetch,
                                const DeviceDescriptor& computeDevice, bool distributed)
{
    return m_evaluation->Test(arguments, outputsToFetch, computeDevice, distributed).Mean();
}

double Evaluator::TestMinibatch(const ValueMap& arguments, ValueMap& outputsToFetch,
                                const DeviceDescriptor& computeDevice, bool distributed)
{
    return m_evaluation->Test(arguments, outputsToFetch, computeDevice, distributed).Mean();
}

void Evaluator::SummarizeTestProgress()
{
    m_evaluation->Summarize();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): CNTK's signature
void Evaluator::SetCommunicator(DistributedCommunicatorPtr communicator)
{
    m_evaluation->SetGroup(ProcessGroupOf(communicator));
}

// One rank may look at a few predictions from any reader. Only a pass to the end of a sweep is taken for a validation.
void Function::Evaluate(const ValueMap& arguments, ValueMap& outputs, const DeviceDescriptor& computeDevice)
{
    const lockstep::Arguments minibatch(arguments);
    if (const SampleOrigin* share = DefaultShareIn(minibatch); share && share->endsSweep)
        RequireAllRanksTest(minibatch);
    Forward(arguments, outputs, computeDevice);
}

EvaluatorPtr CreateEvaluator(const FunctionPtr& evaluationFunction,
                             const std::vector<ProgressWriterPtr>& progressWriters)
{
    return Access::Make<Evaluator>(evaluationFunction, progressWriters);
}
} // namespace CNTK
