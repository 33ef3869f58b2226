// A ProgressWriter and a TrainingSession that print every callback, numbered in the order of the calls.
#pragma once

#include "core/classifier.h"

#include <algorithm>
#include <filesystem>
#include <limits>

namespace probe
{
constexpr size_t never = std::numeric_limits<size_t>::max();

inline std::map<std::string, size_t> eventsByCase;

template <class... Items>
void Event(const Items&... items)
{
    Print("event" + Text(eventsByCase[currentCase]++), items...);
}

class Writer : public ProgressWriter
{
public:
    using Counts = std::pair<size_t, size_t>;
    using Sums = std::pair<double, double>;

    explicit Writer(size_t trainingEvery = never, size_t trainingFirst = 0, size_t testEvery = never,
                    size_t testFirst = 0)
        : ProgressWriter(trainingEvery, trainingFirst, testEvery, testFirst, never, 0)
    {
    }

    void OnWriteTrainingUpdate(const Counts& samples, const Counts& updates, const Sums& loss,
                               const Sums& metric) override
    {
        Event("training_update", samples.first, samples.second, updates.first, updates.second, loss.first, loss.second,
              metric.first, metric.second);
    }
    void OnWriteTestUpdate(const Counts& samples, const Counts& updates, const Sums& metric) override
    {
        Event("test_update", samples.first, samples.second, updates.first, updates.second, metric.first, metric.second);
    }
    void OnWriteTrainingSummary(size_t samples, size_t updates, size_t summaries, double loss, double metric,
                                size_t) override
    {
        Event("training_summary", samples, updates, summaries, loss, metric);
    }
    void OnWriteTestSummary(size_t samples, size_t updates, size_t summaries, double metric, size_t) override
    {
        Event("test_summary", samples, updates, summaries, metric);
    }
};

inline std::unordered_map<Variable, StreamInformation> Streams(const Classifier& model,
                                                               const MinibatchSourcePtr& source)
{
    return {{model.features, source->StreamInfo(L"features")}, {model.labels, source->StreamInfo(L"labels")}};
}

class Session : public TrainingSession
{
public:
    using TrainingSession::TrainingSession;

    bool printMinibatches = true;
    size_t lastMinibatch = never, lastValidation = never; // when the callbacks ask to stop

    bool OnMinibatchEnd() override
    {
        if (printMinibatches && Trainer()->PreviousMinibatchSampleCount() > 0)
            Event("minibatch", Trainer()->PreviousMinibatchSampleCount(), Trainer()->TotalNumberOfSamplesSeen(),
                  Trainer()->PreviousMinibatchLossAverage());
        return Trainer()->TotalNumberOfUnitsSeen(DataUnit::Minibatch) < lastMinibatch;
    }
    void OnCheckpointEnd(size_t index) override { Event("checkpoint", index, Trainer()->TotalNumberOfSamplesSeen()); }
    bool OnCrossValidationEnd(size_t index, double error, size_t samples, size_t minibatches) override
    {
        Event("validation", index, error, samples, minibatches);
        return index < lastValidation;
    }
};

// For a session that writes no checkpoints, or does not cross-validate.
inline CheckpointConfig NoCheckpoints()
{
    return CheckpointConfig(L"", 0);
}
inline CrossValidationConfig NoValidation()
{
    return CrossValidationConfig(nullptr, MinibatchSizeSchedule(1), 0);
}

// A checkpoint in a folder of the current case's own.
inline std::wstring CheckpointFile(const std::string& name = "model")
{
    std::filesystem::create_directories(currentCase);
    return Wide(currentCase + "/" + name);
}

inline void PrintFiles(const std::string& field)
{
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(currentCase))
        names.push_back(entry.path().filename());
    std::sort(names.begin(), names.end());
    Print(field, names);
}
} // namespace probe
