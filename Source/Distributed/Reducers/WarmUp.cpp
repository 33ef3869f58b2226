// The steps before distributeAfterSamples, in which every rank is meant to have the whole minibatch.
#include "Base/Worker.h"
#include "Distributed/Reducers/SynchronousReducer.h"

#include <algorithm>

namespace lockstep
{
namespace
{
struct WarmUpStep
{
    size_t samples;
    size_t digest;
    size_t endsSweep;
    size_t endsData;
};

std::span<std::byte> SpanOf(NDArrayView& view)
{
    return {WritableBytesOf(view), ByteSize(view.GetDataType(), view.Shape())};
}

size_t DigestOfGradients(const std::vector<Parameter>& parameters, const GradientMap& gradients)
{
    size_t digest = 0;
    for (const Parameter& parameter : parameters)
    {
        const NDArrayViewPtr onHost = OnDevice(gradients.at(parameter), DeviceDescriptor::CPUDevice());
        const std::span bytes = SpanOf(*onHost);
        digest = 31 * digest + std::hash<std::string_view>()({reinterpret_cast<char*>(bytes.data()), bytes.size()});
    }
    return digest;
}
} // namespace

void TeamLearner::ShareWarmUp(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch)
{
    const GradientMap& dense = gradients.AsMap();
    const WarmUpStep own{minibatch.numberOfSamples, minibatch.IsEmpty() ? 0 : DigestOfGradients(m_parameters, dense),
                         minibatch.atEndOfSweep, minibatch.atEndOfData};
    std::vector<WarmUpStep> steps;
    m_group.collectives->AllGatherInto(steps, own, Exchanging());
    minibatch.atEndOfSweep = std::ranges::any_of(steps, &WarmUpStep::endsSweep);
    minibatch.atEndOfData = std::ranges::all_of(steps, &WarmUpStep::endsData);
    const auto leader = std::ranges::find_if(steps, &WarmUpStep::samples);
    const auto differs = [&](const WarmUpStep& step) {
        return step.samples != leader->samples || step.digest != leader->digest;
    };
    if (leader == steps.end() || std::ranges::none_of(steps, differs))
        return;

    const auto root = static_cast<size_t>(leader - steps.begin());
    const auto isDropped = [&](const WarmUpStep& step) { return step.samples != 0 && differs(step); };
    if (std::ranges::any_of(steps, isDropped) && !std::exchange(m_hasWarnedOfWarmUp, true) && m_group.Rank() == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("the ranks' gradients differ in step {}, before distributeAfterSamples, so all take those of "
                        "rank {}: until then, give every rank the whole minibatch",
                        Step(), root));
    DeviceCollectives& collectives = m_group.In(Step()).CollectivesFor(gradients.Device());
    for (const Parameter& parameter : m_parameters)
        collectives.Broadcast(SpanOf(*dense.at(parameter)), root, Exchanging());
    gradients.SetCriteria(minibatch.trainingLossValue, minibatch.evalCriterionValue);
    collectives.Broadcast({gradients.Criteria().Data(), gradients.Criteria().Bytes()}, root, Exchanging());
    m_figures = {static_cast<double>(leader->samples), 1, minibatch.atEndOfSweep ? 1.0 : 0.0,
                 minibatch.atEndOfData ? 0.0 : 1.0, 0};
    ReportSums(gradients, minibatch);
}
} // namespace lockstep
