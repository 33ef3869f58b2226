#include "Training/DataParallelLearner.h"

#include "Base/Errors.h"
#include "Training/Recorder.h"
#include "Training/RuleLearner.h"

#include <cmath>

namespace lockstep
{
DataParallelLearner::DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                                         size_t distributeAfterSamples, const CNTK::DataParallelOptions& options)
    : TeamLearner(std::move(communicator), std::move(learner), distributeAfterSamples), m_options(options),
      m_exchange(options.compression == CNTK::GradientCompression::BFloat16)
{
    if (std::isnan(options.timeout.count()) || options.timeout.count() < 0)
        ThrowInvalidArgument("DataParallelOptions: the timeout is {} s, but must not be negative",
                             options.timeout.count());
    if (options.timeout.count() != 0)
        m_team.collectives->ExpectTimeout(m_team.timeout = options.timeout);
    // No other learner says what it does to each weight by itself, so those get the whole sums.
    if (options.shardUpdate && m_team.HasPeers())
        m_sharded = dynamic_cast<RuleLearner*>(m_learner.get());
}

std::string DataParallelLearner::DescribeMethod() const
{
    return fmt::format("{}averaging{} by {}", m_sharded ? "a sharded update, " : "",
                       m_options.compression == CNTK::GradientCompression::BFloat16 ? " in bfloat16" : "",
                       m_options.averaging == CNTK::GradientAveraging::BySamples ? "samples" : "workers");
}

std::vector<compiler::Bucket> DataParallelLearner::PlanBuckets(std::span<const compiler::Gradient> gradients)
{
    std::vector<compiler::Bucket> buckets = compiler::CutIntoBuckets(gradients, m_sharded ? m_team.Size() : 1);
    if (m_sharded)
    {
        m_shards = std::make_shared<Shards>(m_team, Parameters(), buckets);
        m_sharded->Divide(m_shards);
    }
    return buckets;
}

void DataParallelLearner::SendNextBucket(const GradientBuckets& gradients)
{
    m_watch.Inspect(gradients, m_exchange.BucketsSent(), Step());
    m_exchange.SendNextBucket(gradients, m_shards.get(), ReducerOf(gradients), Exchanging());
}

void DataParallelLearner::AbandonStep(const GradientBuckets& gradients) noexcept
{
    try
    {
        m_exchange.Finish(gradients, m_shards.get(), ReducerOf(gradients), Exchanging());
    }
    catch (const std::exception&) // NOLINT(bugprone-empty-catch): the next exchange says that the job has failed
    {
    }
}

void DataParallelLearner::Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    const auto ownSamples = static_cast<double>(minibatch.numberOfSamples);
    const bool byWorkers = m_options.averaging == CNTK::GradientAveraging::ByWorkers;
    if (byWorkers)
    {
        SumFigures(minibatch);
        // As if the samples had been spread evenly, because learners take a sum over the samples.
        if (!minibatch.IsEmpty())
            gradients.ScaleGradients(m_figures.samples / m_figures.workersWithSamples / ownSamples);
    }
    while (m_exchange.BucketsSent() < gradients.Buckets().size())
        m_exchange.SendNextBucket(gradients, m_shards.get(), ReducerOf(gradients), Exchanging());
    StartToSumCriteria(gradients, minibatch);
    if (!byWorkers)
        SumFigures(minibatch);
    m_exchange.Finish(gradients, m_shards.get(), ReducerOf(gradients), Exchanging());
    ReportSums(gradients, minibatch);
}

bool DataParallelLearner::UpdateShare(const GradientMap& sums, const CNTK::MinibatchInfo& minibatch)
{
    if (minibatch.IsEmpty())
        return false;
    const Patience patience = m_team.For("the weight exchange of TrainMinibatch or Update", Step());
    Count(minibatch);
    if (!Recorded(*m_learner, sums, minibatch.numberOfSamples, [&] {
            return m_sharded->UpdateShare(m_shards, sums, minibatch.numberOfSamples, minibatch.atEndOfSweep, patience);
        }))
        return false;
    m_shards->GatherWeights(Gradients(), patience);
    return true;
}

bool DataParallelLearner::Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch)
{
    if (WouldOpenRecord())
        return RecordUpdate(*this, gradientValues, minibatch.numberOfSamples,
                            [&] { return Update(gradientValues, minibatch); });
    if (m_exchange.BucketsSent() == 0) // Otherwise each was inspected as it left.
        Inspect(gradientValues, minibatch);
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
            if (m_sharded && IsRecording())
                m_shards->GatherGradients(gradients, Exchanging());
            sums = &gradients.AsMap();
        }
        ShareNoiseSeed();
    }
    return m_sharded ? UpdateShare(*sums, minibatch) : UpdateLocally(*sums, minibatch);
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
    return DataParallelDistributedLearner(learner, options, 0);
}

DistributedLearnerPtr Learners::DataParallelDistributedLearner(const LearnerPtr& learner,
                                                               const DataParallelOptions& options,
                                                               size_t distributeAfterSamples,
                                                               const DistributedCommunicatorPtr& communicator)
{
    return std::make_shared<lockstep::DataParallelLearner>(communicator ? communicator : InitializeDistributed(),
                                                           learner, distributeAfterSamples, options);
}
} // namespace CNTK
