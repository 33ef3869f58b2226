#include "Training/DataParallelLearner.h"

#include "Base/Errors.h"
#include "Graph/Operator.h"
#include "Training/Agreement.h"
#include "Training/PendingUpdate.h"

namespace lockstep
{
DataParallelLearner::DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                                         const CNTK::DataParallelOptions& options)
    : DistributedLearner(std::move(communicator), std::move(learner), 0), m_averaging(options.averaging)
{
    const auto* builtIn = dynamic_cast<const Communicator*>(m_communicator.get());
    if (!builtIn)
        ThrowNotSupportedYet("a data-parallel learner over a program's own communicator");
    if (std::isnan(options.timeout.count()) || options.timeout.count() < 0)
        ThrowInvalidArgument("DataParallelOptions: the timeout is {} s, but must not be negative",
                             options.timeout.count());
    m_team = {builtIn->GetCollectives(), options.timeout.count() == 0 ? DefaultTimeout() : options.timeout};
}

std::string DataParallelLearner::Description() const
{
    return fmt::format("a learner with the rate {}, averaging by {}\n{}", LearningRate(),
                       m_averaging == CNTK::GradientAveraging::BySamples ? "samples" : "workers",
                       DescribeParameters(Parameters()));
}

GradientBuckets& DataParallelLearner::Gradients()
{
    if (const std::shared_ptr<PendingUpdate>& pending = Access::Pending(*this))
        return pending->Sums();
    if (m_ownGradients)
        return *m_ownGradients;

    RequireSameDescription(m_team, Description());
    BroadcastParameters(m_team, Parameters());
    std::vector<compiler::Gradient> gradients;
    for (const Parameter& parameter : Parameters())
        gradients.push_back({{parameter.GetDataType(), DimsOf(parameter.Shape())}, 0});
    return m_ownGradients.emplace(Parameters(), compiler::CutIntoBuckets(gradients));
}

void DataParallelLearner::SendNextBucket(const GradientBuckets& gradients)
{
    const compiler::Bucket& bucket = gradients.Buckets()[m_bucketsSent];
    m_team.collectives->StartAllReduce(gradients.BucketMemory(m_bucketsSent++), bucket.size, bucket.element);
}

void DataParallelLearner::Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    const auto valueOf = [](const NDArrayViewPtr& scalar) { return scalar ? scalar->AsScalar<double>() : 0; };
    const auto ownSamples = static_cast<double>(minibatch.numberOfSamples);
    m_figures = {ownSamples,
                 minibatch.IsEmpty() ? 0.0 : 1.0,
                 valueOf(minibatch.trainingLossValue),
                 valueOf(minibatch.evalCriterionValue),
                 minibatch.atEndOfSweep ? 1.0 : 0.0,
                 minibatch.atEndOfData ? 0.0 : 1.0};
    const auto sendFigures = [&] {
        m_team.collectives->StartAllReduce(&m_figures, sizeof m_figures / sizeof(double), DataType::Double);
    };
    const auto finish = [&] { m_team.collectives->FinishAllReduces(m_team.For("the exchange of gradients")); };

    const bool byWorkers = m_averaging == CNTK::GradientAveraging::ByWorkers;
    if (byWorkers)
    {
        sendFigures();
        finish();
        // As if the samples had been spread evenly, because learners take a sum over the samples.
        if (!minibatch.IsEmpty())
            gradients.Scale(m_figures.samples / m_figures.workersWithSamples / ownSamples);
    }
    while (m_bucketsSent < gradients.Buckets().size())
        SendNextBucket(gradients);
    m_bucketsSent = 0;
    if (!byWorkers)
        sendFigures();
    finish();

    minibatch.numberOfSamples = static_cast<size_t>(m_figures.samples);
    minibatch.atEndOfSweep = m_figures.sweepEnds > 0;
    minibatch.atEndOfData = m_figures.workersWithData == 0;
    if (minibatch.trainingLossValue)
        minibatch.trainingLossValue->SetValue(m_figures.loss);
    if (minibatch.evalCriterionValue)
        minibatch.evalCriterionValue->SetValue(m_figures.metric);
}

bool DataParallelLearner::Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch)
{
    GradientMap* sums = &gradientValues;
    if (m_team.HasPeers())
    {
        GradientBuckets& gradients = Gradients();
        if (minibatch.IsEmpty())
            gradients.Clear();
        else
            gradients.CopyFrom(gradientValues);
        Reduce(gradients, minibatch);
        sums = &gradients.AsMap();
    }
    if (minibatch.IsEmpty())
        return false;

    m_sampleCount += minibatch.numberOfSamples;
    ++m_minibatchCount;
    m_sweepCount += minibatch.atEndOfSweep ? 1 : 0;
    return m_learner->Update(*sums, minibatch.numberOfSamples, minibatch.atEndOfSweep);
}
} // namespace lockstep

namespace CNTK
{
DistributedLearnerPtr CreateDataParallelDistributedLearner(DistributedCommunicatorPtr communicator, LearnerPtr learner,
                                                           size_t distributeAfterSamples,
                                                           bool useAsyncBufferedParameterUpdate)
{
    if (distributeAfterSamples != 0)
        lockstep::ThrowNotSupportedYet("a distributeAfterSamples above 0");
    if (useAsyncBufferedParameterUpdate)
        lockstep::ThrowNotSupportedYet("an asynchronous parameter update");
    return std::make_shared<lockstep::DataParallelLearner>(std::move(communicator), std::move(learner),
                                                           DataParallelOptions{});
}

DistributedLearnerPtr Learners::DataParallelDistributedLearner(const LearnerPtr& learner,
                                                               const DataParallelOptions& options)
{
    return std::make_shared<lockstep::DataParallelLearner>(InitializeDistributed(), learner, options);
}
} // namespace CNTK
