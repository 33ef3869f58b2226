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
    const auto* builtIn = dynamic_cast<const Describable*>(m_learner.get());
    return fmt::format("averaging by {}\n", m_averaging == CNTK::GradientAveraging::BySamples ? "samples" : "workers") +
           (builtIn ? builtIn->Description() : fmt::format("a learner of its own with the rate {}\n", LearningRate())) +
           DescribeParameters(Parameters());
}

GradientBuckets& DataParallelLearner::Gradients()
{
    if (const std::shared_ptr<PendingUpdate>& pending = Access::Pending(*this))
    {
        pending->Synchronize();
        return pending->Sums();
    }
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
    m_team.ReducerOf(gradients.Device())
        .StartAllReduce(gradients.BucketMemory(m_bucketsSent++), bucket.size, bucket.element, Exchanging());
}

void DataParallelLearner::Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    // The counts travel between the hosts, which need them to work out the update, and never wait for a GPU.
    const auto ownSamples = static_cast<double>(minibatch.numberOfSamples);
    m_figures = {ownSamples, minibatch.IsEmpty() ? 0.0 : 1.0, minibatch.atEndOfSweep ? 1.0 : 0.0,
                 minibatch.atEndOfData ? 0.0 : 1.0};
    const auto sumFigures = [&] {
        m_team.collectives->StartAllReduce(&m_figures, sizeof m_figures / sizeof(double), DataType::Double,
                                           Exchanging());
        m_team.collectives->FinishAllReduces(Exchanging());
    };

    const bool byWorkers = m_averaging == CNTK::GradientAveraging::ByWorkers;
    if (byWorkers)
    {
        sumFigures();
        // As if the samples had been spread evenly, because learners take a sum over the samples.
        if (!minibatch.IsEmpty())
            gradients.ScaleGradients(m_figures.samples / m_figures.workersWithSamples / ownSamples);
    }
    while (m_bucketsSent < gradients.Buckets().size())
        SendNextBucket(gradients);
    m_bucketsSent = 0;
    Reducer& reducer = m_team.ReducerOf(gradients.Device());
    gradients.SetCriteria(minibatch.trainingLossValue, minibatch.evalCriterionValue);
    reducer.StartAllReduce(gradients.Criteria().Data(), 2, DataType::Double, Exchanging());
    if (!byWorkers)
        sumFigures();
    reducer.FinishAllReduces(Exchanging());

    minibatch.numberOfSamples = static_cast<size_t>(m_figures.samples);
    minibatch.atEndOfSweep = m_figures.sweepEnds > 0;
    minibatch.atEndOfData = m_figures.workersWithData == 0;
    for (const auto& [given, sum] : {std::pair(minibatch.trainingLossValue, gradients.Loss()),
                                     std::pair(minibatch.evalCriterionValue, gradients.Metric())})
        if (given && given != sum)
            given->SetValue(sum->AsScalar<double>());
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
