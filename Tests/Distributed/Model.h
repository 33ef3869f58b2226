// A small classifier with a numbered data set, trained either alone or by all ranks.
#pragma once

#include "Support.h"

#include <bit>
#include <iterator>

namespace support
{
inline void CheckSameOnAllRanks(const Numbers& numbers)
{
    // Each rank fills its own column with the 32-bit halves of its numbers' bit patterns. A sum of doubles keeps those
    // exact, so the all-reduce acts as an all-gather.
    const size_t height = 2 * numbers.size();
    Numbers table(height * WorkerCount());
    for (size_t i = 0; i < height; ++i)
        table[WorkerRank() * height + i] =
            static_cast<uint32_t>(std::bit_cast<uint64_t>(numbers[i / 2]) >> (32 * (i % 2)));
    const DistributedCommunicatorPtr communicator = InitializeDistributed();
    communicator->AggregateInPlace({std::make_shared<NDArrayView>(NDShape{table.size()}, table)},
                                   communicator->Workers());
    BOOST_TEST(std::equal(table.begin() + static_cast<ptrdiff_t>(height), table.end(), table.begin()),
               "the replicas differ");
}

/// Wraps a learner, and keeps a copy of every gradient that it passes on.
class RecordingLearner final : public Learner
{
public:
    explicit RecordingLearner(LearnerPtr learner) : Learner(learner->Parameters(), 1.0), m_learner(std::move(learner))
    {
    }

    bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradientValues, size_t samples, bool sweepEnd) override
    {
        for (const Parameter& parameter : Parameters())
            gradients.push_back(NumbersOf(gradientValues.at(parameter)));
        steps.emplace_back(samples, sweepEnd);
        m_sampleCount += samples;
        return m_learner->Update(gradientValues, samples, sweepEnd);
    }

    void ResetSmoothedGradients() override { m_learner->ResetSmoothedGradients(); }

    std::vector<Numbers> gradients;
    std::vector<std::pair<size_t, bool>> steps;

private:
    LearnerPtr m_learner;
};

struct Recipe
{
    DataType type = DataType::Float;
    DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    bool records = true;
    double dropout = 0;
    size_t hidden = 7;

    /// Decides the initial weights and the dropout seeds.
    size_t seed = 0;

    std::function<LearnerPtr(const std::vector<Parameter>&)> learner = [](const std::vector<Parameter>& parameters) {
        return MomentumSGDLearner(parameters, LearningRateSchedule(0.1), TrainingParameterPerSampleSchedule(0.95));
    };

    /// For each learner, the indices of its parameters.
    std::vector<std::vector<size_t>> groups{{0, 1, 2, 3, 4}};
    GradientAveraging averaging = GradientAveraging::BySamples;
    size_t warmUp = 0;
    std::vector<ProgressWriterPtr> writers{};
    bool normalizes = false;
};

struct Model
{
    static constexpr size_t Pixels = 72;
    static constexpr size_t Classes = 3;

    Model(const Recipe& recipe, bool distributed)
        : device(recipe.device), features(InputVariable({6, 6, 2}, recipe.type)),
          labels(InputVariable({Classes}, recipe.type))
    {
        Internal::ResetRandomSeed(100 * recipe.seed);
        for (const NDShape& shape : {NDShape{3, 3, 2, 4}, NDShape{1, 1, 4}, NDShape{recipe.hidden, 3, 3, 4},
                                     NDShape{Classes, recipe.hidden}, NDShape{Classes}})
            parameters.emplace_back(shape, recipe.type,
                                    UniformInitializer(std::min(0.3, 2 / std::sqrt(shape[shape.Rank() - 1]))), device);
        const auto& p = parameters;
        const Variable filtered = Convolution(p[0], features, {1, 1, 2});
        const Variable maps = Dropout(
            Tanh(recipe.normalizes ? Normalized(filtered, Reshape(p[1], {4})) : filtered + p[1]), recipe.dropout);
        const Variable hidden =
            Dropout(Tanh(Times(p[2], Pooling(maps, PoolingType::Average, {2, 2}, {2, 2}))), recipe.dropout);
        const FunctionPtr scores = Times(p[3], hidden) + p[4];

        for (const std::vector<size_t>& group : recipe.groups)
        {
            std::vector<Parameter> members;
            members.reserve(group.size());
            for (const size_t index : group)
                members.push_back(p[index]);
            LearnerPtr local = recipe.learner(members);
            if (recipe.records)
                local = recorders.emplace_back(std::make_shared<RecordingLearner>(local));
            const DataParallelOptions options{.averaging = recipe.averaging, .timeout = std::chrono::minutes(2)};
            if (distributed && recipe.warmUp != 0)
                local = CreateDataParallelDistributedLearner(MPICommunicator(), local, recipe.warmUp);
            else if (distributed)
                local = DataParallelDistributedLearner(local, options, recipe.warmUp);
            learners.push_back(local);
        }
        trainer = CreateTrainer(scores, CrossEntropyWithSoftmax(scores, labels), ClassificationError(scores, labels),
                                learners, recipe.writers);
    }

    // Applies batch normalization twice, so that the statistics of the second layer depend on those of the first.
    FunctionPtr Normalized(Variable maps, const Variable& parameter)
    {
        for (const double memory : {20.0, -1.0})
        {
            for (const NDShape& shape : {NDShape{4}, NDShape{4}, NDShape{}})
                statistics.emplace_back(shape, maps.GetDataType(), 0.0, device);
            const auto own = statistics.end() - 3;
            maps = BatchNormalization(Tanh(maps), Exp(parameter), parameter, own[0], own[1], own[2], true, memory);
        }
        return maps;
    }

    static Numbers PixelsOf(size_t sample) { return RandomNumbers(Pixels, sample); }

    static Numbers LabelOf(size_t sample)
    {
        Numbers label(Classes);
        label[(sample + sample / 4) % Classes] = 1;
        return label;
    }

    /// Returns the feed for `count` samples, starting at `first`. If `count` is 0, the feed has no entries.
    Feed Samples(size_t first, size_t count) const
    {
        Numbers pixels;
        Numbers classes;
        for (size_t sample = first; sample < first + count; ++sample)
        {
            std::ranges::copy(PixelsOf(sample), std::back_inserter(pixels));
            std::ranges::copy(LabelOf(sample), std::back_inserter(classes));
        }
        return count == 0 ? Feed() : Feed{{features, BatchOf(features, pixels)}, {labels, BatchOf(labels, classes)}};
    }

    static std::string AsCtf(size_t count)
    {
        std::ostringstream text;
        for (size_t sample = 0; sample < count; ++sample)
        {
            text << "|x ";
            std::ranges::copy(PixelsOf(sample), std::ostream_iterator<double>(text, " "));
            text << "|y ";
            std::ranges::copy(LabelOf(sample), std::ostream_iterator<double>(text, " "));
            text << "\n";
        }
        return text.str();
    }

    void Update(size_t samples)
    {
        for (const LearnerPtr& learner : learners)
            learner->Update(samples);
        NoteStep();
    }

    void NoteStep()
    {
        losses.push_back(trainer->PreviousMinibatchLossAverage());
        errors.push_back(trainer->PreviousMinibatchEvaluationAverage());
    }

    DeviceDescriptor device;
    Variable features;
    Variable labels;
    std::vector<Parameter> parameters;
    std::vector<Constant> statistics;
    std::vector<std::shared_ptr<RecordingLearner>> recorders;
    std::vector<LearnerPtr> learners;
    TrainerPtr trainer;
    Numbers losses;
    Numbers errors;
};
} // namespace support
