#include "Training/DataParallelLearner.h"

#include "Base/Errors.h"
#include "Gradients/Recorder.h"
#include "Learners/RuleLearner.h"
#include "Training/PendingUpdate.h"

#include <cmath>

namespace lockstep
{
namespace
{
constexpr const char* ExchangingWeights = "the weight exchange of TrainMinibatch or Update";
} // namespace

DataParallelLearner::DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                                         size_t distributeAfterSamples, const CNTK::DataParallelOptions& options)
    : TeamLearner(std::move(communicator), std::move(learner), distributeAfterSamples), m_options(options),
      m_exchange(options.compression == CNTK::GradientCompression::BFloat16),
      m_rule(dynamic_cast<RuleLearner*>(m_learner.get()))
{
    if (std::isnan(options.timeout.count()) || options.timeout.count() < 0)
        ThrowInvalidArgument("DataParallelOptions: the timeout is {} s, but must not be negative",
                             options.timeout.count());
    if (options.timeout.count() != 0)
        m_group.collectives->ExpectTimeout(m_group.timeout = options.timeout);
    m_options.shardUpdate = options.shardUpdate && m_rule && m_group.HasPeers() && !m_rule->HasAliasedWeights();
}

std::string DataParallelLearner::DescribeMethod() const
{
    return fmt::format("{}averaging{} by {}", m_options.shardUpdate ? "a sharded update, " : "",
                       m_options.compression == CNTK::GradientCompression::BFloat16 ? " in bfloat16" : "",
                       m_options.averaging == CNTK::GradientAveraging::BySamples ? "samples" : "workers");
}

std::vector<compiler::Bucket> DataParallelLearner::PlanBuckets(std::span<const compiler::Gradient> gradients,
                                                               std::span<const size_t> tables)
{
    std::vector<compiler::Bucket> buckets =
        compiler::CutIntoBuckets(gradients, m_options.shardUpdate ? m_group.Size() : 1, tables);
    if (m_options.shardUpdate)
    {
        m_shards = std::make_shared<Shards>(m_group, Parameters(), buckets);
        m_rule->Divide(m_shards);
    }
    return buckets;
}

void DataParallelLearner::OnSynchronized()
{
    if (const std::shared_ptr<PendingUpdate>& pending = Access::Pending(*this))
        TryToShare(pending->Sums());
}

// A record needs the summed gradients, which a shared update never stores.
void DataParallelLearner::TryToShare(GradientBuckets& gradients)
{
    if (std::exchange(m_triedToShare, &gradients) != &gradients && m_rule && !IsRecording() &&
        m_options.compression == CNTK::GradientCompression::None)
        m_shared = m_rule->TryToShare(m_group.In(Step()), gradients);
}

void DataParallelLearner::SendNextBucket(GradientBuckets& gradients)
{
    m_watch.Inspect(gradients, {m_exchange.BucketsSent(), m_exchange.BucketsSent() + 1}, Step());
    m_exchange.SendNextBucket(gradients, m_shards.get(), m_group.In(Step()), Exchanging());
}

void DataParallelLearner::AbandonStep(const GradientBuckets& gradients) noexcept
{
    try
    {
        m_exchange.Finish(gradients, m_shards.get(), m_group.In(Step()), Exchanging());
    }
    catch (const std::exception&) // NOLINT(bugprone-empty-catch): the next exchange says that the job has failed
    {
    }
}

// As if the samples had been spread evenly, because learners take a sum over the samples.
void DataParallelLearner::WeighWorkersEqually(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch)
{
    SumFigures(minibatch);
    if (!minibatch.IsEmpty())
        gradients.ScaleGradients(m_figures.samples / m_figures.workersWithSamples /
                                 static_cast<double>(minibatch.numberOfSamples));
}

void DataParallelLearner::Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    const bool byWorkers = m_options.averaging == CNTK::GradientAveraging::ByWorkers;
    if (byWorkers)
        WeighWorkersEqually(gradients, minibatch);
    while (m_exchange.BucketsSent() < gradients.Buckets().size())
        m_exchange.SendNextBucket(gradients, m_shards.get(), m_group.In(Step()), Exchanging());
    StartToSumCriteria(gradients, minibatch);
    if (!byWorkers)
        SumFigures(minibatch);
    m_exchange.Finish(gradients, m_shards.get(), m_group.In(Step()), Exchanging());
    ReportSums(gradients, minibatch);
    if (m_shards && IsRecording())
        m_shards->GatherGradients(gradients, Exchanging());
}

bool DataParallelLearner::Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch)
{
    if (WouldOpenRecord())
        return RecordUpdate(*this, gradientValues, minibatch.numberOfSamples,
                            [&] { return Update(gradientValues, minibatch); });
    if (!m_group.HasPeers())
    {
        Inspect(gradientValues, minibatch);
        return UpdateLocally(gradientValues, minibatch);
    }
    GradientBuckets& gradients = Gradients();
    TryToShare(gradients);
    if (!minibatch.IsEmpty())
        gradients.CopyFrom(gradientValues);
    return UpdateFrom(gradients, minibatch);
}

bool DataParallelLearner::UpdateFrom(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    if (minibatch.IsEmpty())
        gradients.Clear();
    const bool ruleChecks = m_rule && m_rule->ChecksGradients();
    if (ruleChecks && m_shared && !IsWarmingUp())
        return UpdateInSharedMemory(gradients, minibatch);
    if (!ruleChecks || m_group.HasPeers())
        Inspect(gradients, m_exchange.BucketsSent(), minibatch);
    if (m_group.HasPeers())
    {
        if (IsWarmingUp())
            ShareWarmUp(gradients, minibatch);
        else
            Reduce(gradients, minibatch);
        ShareNoiseSeed();
    }
    if (minibatch.IsEmpty())
        return false;
    if (!m_rule)
        return UpdateLocally(gradients.AsMap(), minibatch);
    return UpdateByRule(gradients, minibatch);
}

bool DataParallelLearner::UpdateInSharedMemory(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    if (m_options.averaging == CNTK::GradientAveraging::ByWorkers)
        WeighWorkersEqually(gradients, minibatch);
    gradients.MakeAllDense();
    SumFiguresAndCriteria(gradients, minibatch);
    ReportSums(gradients, minibatch);
    ShareNoiseSeed();
    if (minibatch.IsEmpty())
        return false;
    const WaitContext wait = m_group.For(ExchangingWeights, Step());
    Count(minibatch);
    return Recorded(*m_rule, gradients, minibatch.numberOfSamples, [&] {
        m_rule->UpdateTogether(*m_shared, gradients, minibatch.numberOfSamples, minibatch.atEndOfSweep, m_watch, wait);
        return true;
    });
}

bool DataParallelLearner::UpdateByRule(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch)
{
    const WaitContext wait = m_group.For(ExchangingWeights, Step());
    Count(minibatch);
    if (!Recorded(*m_rule, gradients, minibatch.numberOfSamples, [&] {
            return m_rule->UpdateFrom(gradients, minibatch.numberOfSamples, minibatch.atEndOfSweep, m_shards, wait);
        }))
        return false;
    if (m_shards)
        m_shards->GatherWeights(gradients, wait);
    if (!m_group.HasPeers())
        m_watch.ReportAlone(m_rule->FirstNonFiniteParameter(), wait.step);
    return true;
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
