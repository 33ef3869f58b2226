#include "Training/DataParallelLearner.h"

#include "Base/Errors.h"

#include <cmath>

namespace lockstep
{
DataParallelLearner::DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                                         size_t distributeAfterSamples, const CNTK::DataParallelOptions& options)
    : TeamLearner(std::move(communicator), std::move(learner), distributeAfterSamples), m_averaging(options.averaging)
{
    if (std::isnan(options.timeout.count()) || options.timeout.count() < 0)
        ThrowInvalidArgument("DataParallelOptions: the timeout is {} s, but must not be negative",
                             options.timeout.count());
    if (options.timeout.count() != 0)
        m_team.timeout = options.timeout;
}

std::string DataParallelLearner::DescribeMethod() const
{
    return fmt::format("averaging by {}", m_averaging == CNTK::GradientAveraging::BySamples ? "samples" : "workers");
}

void DataParallelLearner::SendNextBucket(const GradientBuckets& gradients)
{
    const compiler::Bucket& bucket = gradients.Buckets()[m_bucketsSent];
    m_team.ReducerOf(gradients.Device())
        .StartAllReduce(gradients.BucketMemory(m_bucketsSent++), bucket.size, SummandOf(bucket.element), Exchanging());
}

void DataParallelLearner::Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    const auto ownSamples = static_cast<double>(minibatch.numberOfSamples);
    const bool byWorkers = m_averaging == CNTK::GradientAveraging::ByWorkers;
    if (byWorkers)
    {
        SumFigures(minibatch);
        // As if the samples had been spread evenly, because learners take a sum over the samples.
        if (!minibatch.IsEmpty())
            gradients.ScaleGradients(m_figures.samples / m_figures.workersWithSamples / ownSamples);
    }
    while (m_bucketsSent < gradients.Buckets().size())
        SendNextBucket(gradients);
    m_bucketsSent = 0;
    StartToSumCriteria(gradients, minibatch);
    if (!byWorkers)
        SumFigures(minibatch);
    m_team.ReducerOf(gradients.Device()).FinishSums(Exchanging());
    ReportSums(gradients, minibatch);
}

bool DataParallelLearner::Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch)
{
    GradientMap* sums = &gradientValues;
    if (m_team.HasPeers())
    {
        GradientBuckets& gradients = Gradients();
        if (!IsWarmingUp())
        {
            if (minibatch.IsEmpty())
                gradients.Clear();
            else
                gradients.CopyFrom(gradientValues);
            Reduce(gradients, minibatch);
            sums = &gradients.AsMap();
        }
        ShareNoiseSeed();
    }
    return UpdateLocally(*sums, minibatch);
}
} // namespace lockstep

namespace CNTK
{
DistributedLearnerPtr CreateDataParallelDistributedLearner(DistributedCommunicatorPtr communicator, LearnerPtr learner,
                                                           size_t distributeAfterSamples,
                                                           bool useAsyncBufferedParameterUpdate)
{
    if (useAsyncBufferedParameterUpdate)
        lockstep::ThrowNotSupportedYet("an asynchronous parameter update");
    return std::make_shared<lockstep::DataParallelLearner>(std::move(communicator), std::move(learner),
                                                           distributeAfterSamples, DataParallelOptions{});
}

DistributedLearnerPtr Learners::DataParallelDistributedLearner(const LearnerPtr& learner,
                                                               const DataParallelOptions& options)
{
    return std::make_shared<lockstep::DataParallelLearner>(InitializeDistributed(), learner, 0, options);
}
} // namespace CNTK
