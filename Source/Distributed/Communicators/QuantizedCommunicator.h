// The communicator of QuantizedMPICommunicator. It adds quantized sums to an exact communicator, which does everything
// else.
#pragma once

#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/Communicators/QuantizedSum.h"
#include "Lockstep/Distributed.h"

namespace lockstep
{
class QuantizedCommunicator final : public CNTK::QuantizedDistributedCommunicator, public LibraryCommunicator
{
public:
    using Views = QuantizedSum::Views;
    using WorkerSet = std::unordered_set<CNTK::DistributedWorkerDescriptor>;

    QuantizedCommunicator(CNTK::DistributedCommunicatorPtr exact, const Quantization& quantization)
        : m_exact(std::move(exact)), m_sum(quantization)
    {
    }

    ProcessGroup Group() const override { return ProcessGroupOf(m_exact); }
    const Quantization& Settings() const { return m_sum.Settings(); }

    void QuantizedAggregate(const Views& inValues, const Views& residuals, const Views& stripeResiduals, Views& outputs,
                            Views& newResiduals, Views& newStripeResiduals, const WorkerSet& sendToWorkers) override;
    void QuantizedAggregateInPlace(Views& values, Views& residuals, Views& stripeResiduals,
                                   const WorkerSet& sendToWorkers) override;

    const WorkerSet& Workers() const override { return m_exact->Workers(); }
    const CNTK::DistributedWorkerDescriptor& CurrentWorker() const override { return m_exact->CurrentWorker(); }
    void Barrier() override { m_exact->Barrier(); }

    CNTK::DistributedCommunicatorPtr SubGroup(const WorkerSet& workers) const override
    {
        return std::make_shared<QuantizedCommunicator>(m_exact->SubGroup(workers), Settings());
    }

    void AggregateInPlace(const Views& values, const WorkerSet& to) override { m_exact->AggregateInPlace(values, to); }
    void AllReduceSparseBlockColumn(Views& values) override { m_exact->AllReduceSparseBlockColumn(values); }
    void Aggregate(const Views& in, Views& out, const WorkerSet& to) override { m_exact->Aggregate(in, out, to); }
    void Concatenate(const Views& in, Views& out, const WorkerSet& to) override { m_exact->Concatenate(in, out, to); }

    void Concatenate(const std::vector<CNTK::ValuePtr>& in, std::vector<CNTK::ValuePtr>& out,
                     const WorkerSet& to) override
    {
        m_exact->Concatenate(in, out, to);
    }

    void Gather(const CNTK::Dictionary& in, std::vector<CNTK::DictionaryPtr>& out, const WorkerSet& to) override
    {
        m_exact->Gather(in, out, to);
    }

private:
    CNTK::DistributedCommunicatorPtr m_exact;
    QuantizedSum m_sum;
};
} // namespace lockstep
