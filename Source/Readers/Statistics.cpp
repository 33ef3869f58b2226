// Computes the mean and the inverse standard deviation of each element of a source's streams.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/MinibatchSource.h"
#include "Tensor/Elements.h"

#include <cmath>

namespace lockstep
{
namespace
{
// Welford's running mean and variance, which stay accurate when the mean is large.
struct Moments
{
    std::vector<double> means;
    std::vector<double> squaredDeviations;
    double samples = 0;

    void Add(const CNTK::Value& value)
    {
        const NDArrayViewPtr data = value.Data();
        const CNTK::NDMaskPtr mask = value.Mask();
        std::vector<double> sample(means.size());
        for (size_t column = 0; column * sample.size() < data->Shape().TotalSize(); ++column)
        {
            if (mask && mask->DataBuffer()[column] == CNTK::MaskKind::Invalid)
                continue;
            ReadElements(*data, column * sample.size(), sample.size(), DataType::Double, sample.data());
            ++samples;
            for (size_t i = 0; i < sample.size(); ++i)
            {
                const double deviation = sample[i] - means[i];
                means[i] += deviation / samples;
                squaredDeviations[i] += deviation * (sample[i] - means[i]);
            }
        }
    }
};

void StoreStatistic(NDArrayViewPtr& view, const std::vector<double>& numbers, const CNTK::StreamInformation& stream,
                    const DeviceDescriptor& device)
{
    const NDShape& shape = stream.m_sampleLayout;
    if (!view)
        view = std::make_shared<NDArrayView>(
            stream.m_elementType == DataType::Double ? DataType::Double : DataType::Float, shape, device);
    const std::vector<float> floats(numbers.begin(), numbers.end());
    if (view->GetDataType() == DataType::Double)
        view->CopyFrom(NDArrayView(shape, numbers));
    else
        view->CopyFrom(NDArrayView(shape, floats));
}
} // namespace
} // namespace lockstep

void CNTK::ComputeInputPerDimMeansAndInvStdDevs(
    const MinibatchSourcePtr& minibatchSource,
    std::unordered_map<StreamInformation, std::pair<NDArrayViewPtr, NDArrayViewPtr>>& computedMeanAndVariances,
    const DeviceDescriptor& device)
{
    using namespace lockstep;
    if (!minibatchSource || minibatchSource->IsInfinite())
        ThrowInvalidArgument("ComputeInputPerDimMeansAndInvStdDevs needs a source that ends: set maxSweeps to 1");
    std::unordered_map<StreamInformation, Moments> streams;
    for (const auto& [stream, results] : computedMeanAndVariances)
    {
        if (!minibatchSource->StreamInfos().contains(stream))
            ThrowInvalidArgument("ComputeInputPerDimMeansAndInvStdDevs: the source has no stream {}", Describe(stream));
        const std::vector<double> zeros(stream.m_sampleLayout.TotalSize());
        streams[stream] = {zeros, zeros};
    }

    constexpr size_t samplesAtATime = 256;
    for (bool more = true; more;)
    {
        const auto& minibatch =
            minibatchSource->GetNextMinibatch(0, samplesAtATime, 1, 0, DeviceDescriptor::CPUDevice());
        more = !minibatch.empty();
        for (const auto& [stream, part] : minibatch)
            if (part.data && streams.contains(stream))
                streams[stream].Add(*part.data);
    }

    for (auto& [stream, moments] : streams)
    {
        if (moments.samples == 0)
            ThrowRuntimeError("ComputeInputPerDimMeansAndInvStdDevs: the source has no samples left");
        constexpr double leastVariance = 1e-10;
        for (double& sum : moments.squaredDeviations)
            sum = 1 / std::sqrt(std::max(sum / moments.samples, leastVariance));
        auto& [mean, inverseDeviation] = computedMeanAndVariances.at(stream);
        StoreStatistic(mean, moments.means, stream, device);
        StoreStatistic(inverseDeviation, moments.squaredDeviations, stream, device);
    }
}
