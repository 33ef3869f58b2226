#include "Distributed/Communicators/QuantizedCommunicator.h"

#include "Base/Errors.h"

namespace lockstep
{
namespace
{
// Copies into the views that `to` has, and makes those that it lacks. A view that `from` lacks counts as zeros.
void CopyViews(QuantizedSum::Views& to, const QuantizedSum::Views& from, size_t count)
{
    if (!to.empty() && to.size() != count)
        ThrowInvalidArgument("QuantizedAggregate: there are {} values, but places for {} results", count, to.size());
    to.resize(count);
    for (size_t i = 0; i < count; ++i)
    {
        if (from.empty() || !from[i])
        {
            if (to[i])
                to[i]->SetValue(0.0);
        }
        else if (!to[i])
            to[i] = from[i]->DeepClone(from[i]->Device(), false);
        else if (to[i] != from[i])
            to[i]->CopyFrom(*from[i]->AsShape(to[i]->Shape()));
    }
}
} // namespace

void QuantizedCommunicator::QuantizedAggregate(const Views& inValues, const Views& residuals,
                                               const Views& stripeResiduals, Views& outputs, Views& newResiduals,
                                               Views& newStripeResiduals, const WorkerSet& sendToWorkers)
{
    m_sum.Check(Group(), inValues, residuals, stripeResiduals);
    CopyViews(outputs, inValues, inValues.size());
    CopyViews(newResiduals, residuals, inValues.size());
    CopyViews(newStripeResiduals, stripeResiduals, inValues.size());
    QuantizedAggregateInPlace(outputs, newResiduals, newStripeResiduals, sendToWorkers);
}

void QuantizedCommunicator::QuantizedAggregateInPlace(Views& values, Views& residuals, Views& stripeResiduals,
                                                      const WorkerSet& /*sendToWorkers*/)
{
    const ProcessGroup group = Group();
    m_sum.Check(group, values, residuals, stripeResiduals);
    if (group.HasPeers())
        m_sum.Run(group, values, residuals, stripeResiduals, group.WaitContextFor("QuantizedAggregate"));
}
} // namespace lockstep

namespace CNTK
{
QuantizedDistributedCommunicatorPtr QuantizedMPICommunicator(bool zeroThresholdFor1Bit,
                                                             bool useQuantizationForSelfStripe,
                                                             size_t numQuantizationBits)
{
    return std::make_shared<lockstep::QuantizedCommunicator>(
        InitializeDistributed(),
        lockstep::Quantization{numQuantizationBits, zeroThresholdFor1Bit, useQuantizationForSelfStripe});
}
} // namespace CNTK
