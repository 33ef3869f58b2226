// Adding up a few numbers on the host.
#pragma once

#include "Lockstep/NDArrayView.h"
#include "Lockstep/Workers.h"
#include "Tensor/Elements.h"

#include <algorithm>
#include <vector>

namespace lockstep
{
/// Adds the elements of a dense view, which may be on a GPU, to as many `sums`.
inline void AddElements(std::vector<double>& sums, const NDArrayView& view)
{
    std::vector<double> terms(sums.size());
    ReadElements(*view.DeepClone(DeviceDescriptor::CPUDevice()), 0, terms.size(), DataType::Double, terms.data());
    std::ranges::transform(sums, terms, sums.begin(), std::plus());
}

/// An all-reduce over the whole job. Every rank must call it.
inline std::vector<double> SumOverRanks(std::vector<double> terms)
{
    const CNTK::DistributedCommunicatorPtr job = CNTK::InitializeDistributed();
    job->AggregateInPlace({std::make_shared<NDArrayView>(NDShape{terms.size()}, terms)}, job->Workers());
    return terms;
}
} // namespace lockstep
