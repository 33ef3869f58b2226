// The data-parallel learner with quantized sums, whose losses are fed back into the next step.
#include "Base/Errors.h"
#include "Distributed/Communicators/QuantizedCommunicator.h"
#include "Distributed/Reducers/SynchronousReducer.h"
#include "Gradients/Recorder.h"

namespace lockstep
{
namespace
{
class QuantizedLearner final : public TeamLearner
{
public:
    QuantizedLearner(const CNTK::QuantizedDistributedCommunicatorPtr& communicator, CNTK::LearnerPtr learner,
                     size_t distributeAfterSamples)
        : TeamLearner(communicator, std::move(learner), distributeAfterSamples), m_quantizer(*communicator)
    {
        if (const auto* builtIn = dynamic_cast<const QuantizedCommunicator*>(&m_quantizer))
        {
            m_sum.emplace(builtIn->Settings());
            for (const Parameter& parameter : m_parameters)
                m_sum->RequireWidth(parameter.GetDataType());
        }
    }

    using DistributedLearner::Update;
    bool Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch) override
    {
        if (WouldOpenRecord())
            return RecordUpdate(*this, gradientValues, minibatch.numberOfSamples,
                                [&] { return Update(gradientValues, minibatch); });
        Inspect(gradientValues, minibatch);
        if (!m_group.HasPeers())
            return UpdateLocally(gradientValues, minibatch);
        GradientBuckets& gradients = Gradients();
        ShareNoiseSeed();
        if (minibatch.IsEmpty())
            gradients.Clear();
        else
            gradients.CopyFrom(gradientValues);
        if (IsWarmingUp())
        {
            ShareWarmUp(gradients, minibatch);
            return UpdateLocally(gradients.AsMap(), minibatch);
        }

        SumFigures(minibatch);
        StartToSumCriteria(gradients, minibatch);
        m_group.CollectivesFor(gradients.Device()).FinishReductions(Exchanging());
        ReportSums(gradients, minibatch);

        GradientMap& sums = gradients.AsMap();
        m_views.clear();
        for (const Parameter& parameter : m_parameters)
            m_views.push_back(sums.at(parameter));
        if (m_sum)
            m_sum->Run(m_group, m_views, m_residues.own, m_residues.stripe, Exchanging());
        else
            m_quantizer.QuantizedAggregateInPlace(m_views, m_residues.own, m_residues.stripe, m_quantizer.Workers());
        return UpdateLocally(sums, minibatch);
    }

    // The residues are not saved, so the run that saves goes on without them too.
    CNTK::Dictionary CreateCheckpoint() override
    {
        m_residues = {};
        return TeamLearner::CreateCheckpoint();
    }

    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override
    {
        TeamLearner::RestoreFromCheckpoint(checkpoint);
        m_residues = {};
    }

    void ResetQuantizationResiduals() override { m_residues = {}; }

    std::function<void()> PrepareUndo() override
    {
        return [this, before = TeamLearner::CreateCheckpoint(), residues = m_residues] {
            RestoreFromCheckpoint(before);
            m_residues = residues;
        };
    }

private:
    struct Residues
    {
        QuantizedSum::Views own;
        QuantizedSum::Views stripe;
    };

    std::string DescribeMethod() const override
    {
        if (!m_sum)
            return "quantizing in its own way";
        const Quantization& settings = m_sum->Settings();
        return fmt::format("quantizing to {} bits, with a zero threshold {} and its own stripe {},", settings.bits,
                           settings.splitsAtZero, settings.roundsOwnStripe);
    }

    CNTK::QuantizedDistributedCommunicator& m_quantizer;
    std::optional<QuantizedSum> m_sum; // In place of the library's own communicator, so that a timeout names the step.
    Residues m_residues;
    QuantizedSum::Views m_views;
};
} // namespace
} // namespace lockstep

namespace CNTK
{
// NOLINTNEXTLINE(performance-unnecessary-value-param): CNTK's signature
DistributedLearnerPtr CreateQuantizedDataParallelDistributedLearner(QuantizedDistributedCommunicatorPtr communicator,
                                                                    LearnerPtr learner, size_t distributeAfterSamples,
                                                                    bool useAsyncBufferedParameterUpdate)
{
    if (useAsyncBufferedParameterUpdate)
        lockstep::ThrowNotSupportedYet("an asynchronous parameter update");
    return std::make_shared<lockstep::QuantizedLearner>(communicator, std::move(learner), distributeAfterSamples);
}
} // namespace CNTK
