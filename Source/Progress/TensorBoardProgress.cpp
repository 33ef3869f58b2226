#include "Lockstep/TensorBoardProgress.h"

#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Lockstep/TensorBoard.h"

namespace CNTK
{
namespace
{
class TensorBoardProgressWriter final : public ProgressWriter
{
public:
    TensorBoardProgressWriter(const std::wstring& dir, const TensorBoardProgressOptions& options)
        : ProgressWriter(SIZE_MAX, 0, SIZE_MAX, 0, SIZE_MAX, 0), m_file(dir, options.model),
          m_metricName(options.metricName), m_frequency(options.frequency)
    {
    }

    void OnWriteTrainingUpdate(const std::pair<size_t, size_t>& samples, const std::pair<size_t, size_t>& /*updates*/,
                               const std::pair<double, double>& loss, const std::pair<double, double>& metric) override
    {
        WriteMean(L"minibatch/loss", loss.second - loss.first, samples.second - samples.first);
        WriteMean(L"minibatch/" + m_metricName, metric.second - metric.first, samples.second - samples.first);
    }

    void OnWriteTrainingSummary(size_t samples, size_t /*updates*/, size_t /*summaries*/, double loss, double metric,
                                size_t /*milliseconds*/) override
    {
        WriteMean(L"training/loss", loss, samples);
        WriteMean(L"training/" + m_metricName, metric, samples);
    }

    void OnWriteTestSummary(size_t samples, size_t /*updates*/, size_t /*summaries*/, double metric,
                            size_t /*milliseconds*/) override
    {
        WriteMean(L"test/" + m_metricName, metric, samples);
    }

    void Write(const std::wstring& key, double value) override { WriteMean(L"learner/" + key, value, 1); }

private:
    // The base class counts from each summary, so its frequency would never be reached if the sweeps are short.
    bool WantsTrainingUpdate(size_t /*unwrittenSamples*/) const override
    {
        return TotalTrainingUpdates() % m_frequency == 0;
    }

    // Each point is flushed, so that TensorBoard shows it while the job runs.
    void WriteMean(const std::wstring& name, double sum, size_t samples)
    {
        if (samples == 0 || lockstep::CurrentWorker().rank != 0)
            return;
        m_file.WriteValue(name, static_cast<float>(sum / static_cast<double>(samples)), TotalTrainingUpdates());
        m_file.Flush();
    }

    Internal::TensorBoardFileWriter m_file;
    std::wstring m_metricName;
    size_t m_frequency;
};
} // namespace

ProgressWriterPtr CreateTensorBoardProgressWriter(const std::wstring& dir, const TensorBoardProgressOptions& options)
{
    if (options.frequency == 0)
        lockstep::ThrowInvalidArgument("TensorBoardProgressOptions: the frequency must be at least 1");
    return std::make_shared<TensorBoardProgressWriter>(dir, options);
}
} // namespace CNTK
