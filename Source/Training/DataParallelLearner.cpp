#include "Training/DataParallelLearner.h"

#include "Base/Errors.h"
#include "Graph/Operator.h"
#include "Training/Agreement.h"
#include "Training/BuiltInLearner.h"
#include "Training/Entries.h"
#include "Training/PendingUpdate.h"

namespace lockstep
{
namespace
{
constexpr const wchar_t* LocalLearnerKey = L"localLearners";
constexpr const wchar_t* SamplesSeenKey = L"totalNumberOfSamplesSeen";
constexpr Extension Counts{L"lockstep_counts", 1};
} // namespace

DataParallelLearner::DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                                         size_t distributeAfterSamples, const CNTK::DataParallelOptions& options)
    : DistributedLearner(std::move(communicator), std::move(learner), distributeAfterSamples),
      m_team(TeamOf(m_communicator)), m_averaging(options.averaging)
{
    if (std::isnan(options.timeout.count()) || options.timeout.count() < 0)
        ThrowInvalidArgument("DataParallelOptions: the timeout is {} s, but must not be negative",
                             options.timeout.count());
    if (options.timeout.count() != 0)
        m_team.timeout = options.timeout;
}

std::string DataParallelLearner::Description() const
{
    const auto* builtIn = dynamic_cast<const BuiltInLearner*>(m_learner.get());
    return fmt::format("averaging by {} after {} samples\n",
                       m_averaging == CNTK::GradientAveraging::BySamples ? "samples" : "workers",
                       m_distributeAfterSamples) +
           (builtIn ? builtIn->Description() : fmt::format("a learner of its own with the rate {}\n", LearningRate())) +
           DescribeParameters(Parameters());
}

Dictionary DataParallelLearner::CreateCheckpoint()
{
    Dictionary checkpoint;
    checkpoint.Add(LocalLearnerKey, m_learner->CreateCheckpoint(), SamplesSeenKey, m_sampleCount);
    // CNTK has no place for these two, which are nearly always those of the local learner.
    if (m_minibatchCount != m_learner->TotalNumberOfMinibatchesSeen() ||
        m_sweepCount != m_learner->TotalNumberOfSweepsSeen())
        Counts.AddTo(checkpoint).Add(L"minibatches", m_minibatchCount, L"sweeps", m_sweepCount);
    return checkpoint;
}

void DataParallelLearner::RestoreFromCheckpoint(const Dictionary& checkpoint)
{
    if (!checkpoint.Contains(LocalLearnerKey))
        ThrowRuntimeError("the learner is distributed, but the checkpoint is not that of a distributed learner");
    const size_t samples = Entry<size_t>(checkpoint, SamplesSeenKey);
    const Dictionary* counts = Counts.FindIn(checkpoint);
    const size_t minibatches = counts ? Entry<size_t>(*counts, L"minibatches") : 0;
    const size_t sweeps = counts ? Entry<size_t>(*counts, L"sweeps") : 0;
    m_learner->RestoreFromCheckpoint(Entry<Dictionary>(checkpoint, LocalLearnerKey));
    m_sampleCount = samples;
    m_minibatchCount = counts ? minibatches : m_learner->TotalNumberOfMinibatchesSeen();
    m_sweepCount = counts ? sweeps : m_learner->TotalNumberOfSweepsSeen();
}

void DataParallelLearner::ShareNoiseSeed()
{
    if (std::exchange(m_hasSharedNoiseSeed, true))
        return;
    if (auto* builtIn = dynamic_cast<BuiltInLearner*>(m_learner.get()))
        m_team.collectives->Broadcast(std::as_writable_bytes(std::span(&builtIn->NoiseSeed(), 1)), 0,
                                      m_team.For("the broadcast of seeds"));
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
