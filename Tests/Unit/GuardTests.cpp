// The checks that stop a job whose ranks would train another model, and the programs that they must leave alone.
#include "Support.h"

using namespace support;

namespace
{
using Wrap = std::function<LearnerPtr(const LearnerPtr&)>;
using Streams = std::unordered_map<Variable, MinibatchData>;

Wrap With(const DataParallelOptions& options, size_t warmUp = 0)
{
    return [=](const LearnerPtr& local) { return DataParallelDistributedLearner(local, options, warmUp); };
}

LearnerPtr OneBit(const LearnerPtr& local)
{
    return CreateQuantizedDataParallelDistributedLearner(QuantizedMPICommunicator(true, true, 1), local, 0);
}

LearnerPtr Blocks(const LearnerPtr& local)
{
    return CreateBlockMomentumDistributedLearner(MPICommunicator(), local, 0, 12);
}

std::string Lines(size_t count, size_t first = 0)
{
    std::string text;
    for (size_t sample = first; sample < first + count; ++sample)
        text += "|x " + std::to_string(sample % 7) + " 0." + std::to_string(sample) + "\n";
    return text;
}

MinibatchSourcePtr Reader(const TemporaryFile& file, const TextFormatReaderOptions& options = {.maxSweeps = 2})
{
    return CNTKTextFormatReader(file.Path(), {{L"x", 2}}, options);
}

struct Fit
{
    explicit Fit(const Wrap& wrap = With({}), Constant factor = Constant({2}, 0.5F, Cpu, L"scale"))
        : scale(std::move(factor)), dropout(Dropout(x, 0.0)),
          loss(ReduceSum(Square(ElementTimes(w, dropout) + frozen - ElementTimes(scale, x)), Axis(0))),
          local(MomentumSGDLearner({w}, LearningRateSchedule(0.01), MomentumSchedule(0.5))), learner(wrap(local)),
          trainer(CreateTrainer(loss, loss, loss, {learner}))
    {
    }

    void Step() const { trainer->TrainMinibatch({{x, BatchOf(x, RandomNumbers(4, WorkerRank()))}}, false, Cpu); }

    /// Returns an empty map at the end of the data.
    Streams Read(MinibatchSource& source, size_t size = 6) const
    {
        const auto& batch = source.GetNextMinibatch(size, Cpu);
        return batch.empty() ? Streams() : Streams{{x, batch.begin()->second}};
    }

    void Train(const MinibatchSourcePtr& source) const
    {
        while (trainer->TrainMinibatch(Read(*source), Cpu))
            continue;
    }

    Variable x = InputVariable({2}, DataType::Float);
    Parameter w{{2}, 0.1F, Cpu, L"w"};
    Parameter frozen{{2}, 0.2F, Cpu, L"frozen"};
    Constant scale;
    FunctionPtr dropout;
    FunctionPtr loss;
    LearnerPtr local;
    LearnerPtr learner;
    TrainerPtr trainer;
};

// Runs `work` on three workers, checks that they all return the same numbers, and returns those.
Numbers SameOnAll(const std::function<Numbers()>& work)
{
    std::array<Numbers, 3> results;
    RunWorkers(3, [&] { results.at(WorkerRank()) = work(); });
    BOOST_TEST((results[0] == results[1] && results[0] == results[2]), "the replicas differ");
    return results[0];
}

void RequireAllStop(const std::string& fragment, const std::function<void()>& work)
{
    RunWorkers(3, [&] { BOOST_TEST(Throws(fragment, work)); });
}

const std::vector<Wrap> Synchronous{With({}), With({.shardUpdate = true}),
                                    With({.compression = GradientCompression::BFloat16}),
                                    With({.averaging = GradientAveraging::ByWorkers}), OneBit};
} // namespace

BOOST_AUTO_TEST_SUITE(GuardTests)

BOOST_AUTO_TEST_CASE(AChangeOnOneRankStopsAllAndOnEveryRankStopsNone)
{
    const auto other = [] { return ViewOf(DataType::Float, {2}, {3, 4}); };
    const std::vector<std::pair<std::string, std::function<void(Fit&)>>> changes{
        {"rank 1 has the learning rate 0.02", [](Fit& fit) { fit.learner->ResetLearningRate(0.02); }},
        {"rank 1 has the learning rate 0.01 for minibatches of 1",
         [](Fit& fit) { fit.local->SetLearningRateSchedule(TrainingParameterPerSampleSchedule(0.01)); }},
        {"rank 1 has smoothed gradients that have been reset", [](Fit& fit) { fit.learner->ResetSmoothedGradients(); }},
        {"rank 1 has the dropout rate 0.5", [](Fit& fit) { fit.dropout->SetAttribute(L"dropoutRate", 0.5); }},
        {"rank 1 has the parameter 'w'", [&](Fit& fit) { fit.w.SetValue(other()); }},
        {"rank 1 has the parameter 'w'", [](Fit& fit) { fit.w.Value()->SetValue(0.0F); }},
        {"rank 1 has the parameter 'w'", [](Fit& fit) { fit.w.Value()->WritableDataBuffer<float>()[1] = 2; }},
        {"rank 1 has the parameter 'frozen'", [&](Fit& fit) { fit.frozen.Value()->CopyFrom(*other()); }},
        {"rank 1 has the constant 'scale'", [&](Fit& fit) { fit.scale.SetValue(other()); }}};
    std::vector<Wrap> wraps = Synchronous;
    wraps.push_back(With({}, 1000));
    for (size_t i = 0; i < changes.size(); ++i)
    {
        const auto train = [&](bool isOnAllRanks) {
            Fit fit(wraps[i % wraps.size()]);
            fit.Step();
            if (isOnAllRanks || WorkerRank() == 1)
                changes[i].second(fit);
            fit.Step();
            return NumbersOf(fit.w.Value());
        };
        RequireAllStop(changes[i].first, [&] { train(false); });
        SameOnAll([&] { return train(true); });
    }
}

BOOST_AUTO_TEST_CASE(WeightsThatEveryRankWritesAreComparedToo)
{
    RequireAllStop("the ranks' weights differ in step 2", [] {
        const Fit fit;
        fit.Step();
        fit.w.Value()->SetValue(static_cast<float>(WorkerRank()));
        fit.Step();
    });

    // The budget of comparisons has long been used up when rank 2 makes one write more than the others.
    RequireAllStop("the ranks' weights differ in step 31", [] {
        const Fit fit;
        for (size_t step = 1; step <= 31; ++step)
        {
            fit.w.Value()->WritableDataBuffer<float>()[0] = 0.5F;
            if (step == 31 && WorkerRank() == 2)
                fit.w.Value()->WritableDataBuffer<float>()[1] = 0;
            fit.Step();
        }
    });
}

BOOST_AUTO_TEST_CASE(StateThatTheGraphAssignsMustNotChangeOnOneRank)
{
    const auto train = [](bool testsOnAllRanks) {
        const Variable x = InputVariable({2}, DataType::Float);
        const Parameter w({2}, 0.1F, Cpu);
        const Constant counter({2}, 1.0F, Cpu, L"counter");
        const FunctionPtr advanced = Assign(counter, counter + Constant({2}, 0.1F, Cpu));
        const FunctionPtr loss = ReduceSum(Square(ElementTimes(ElementTimes(w, x), advanced)), Axis(0));
        const TrainerPtr trainer = CreateTrainer(loss, loss, loss, {With({})(SGDLearner({w}, 0.01))});
        const Feed feed{{x, BatchOf(x, RandomNumbers(4, WorkerRank()))}};
        trainer->TrainMinibatch(feed, false, Cpu);
        if (testsOnAllRanks || WorkerRank() == 0)
            trainer->TestMinibatch(feed, Cpu);
        trainer->TrainMinibatch(feed, false, Cpu);
        return NumbersOf(counter.Value());
    };
    RequireAllStop("the constant 'counter'", [&] { train(false); });
    SameOnAll([&] { return train(true); });
}

BOOST_AUTO_TEST_CASE(WhatLeavesTheModelAloneIsAllowedOnOneRank)
{
    const auto train = [](bool meddles) {
        Fit fit;
        for (size_t step = 0; step < 3; ++step)
        {
            fit.Step();
            if (!meddles || WorkerRank() != 0)
                continue;
            const NDArrayViewPtr kept = fit.w.Value()->DeepClone();
            fit.w.Value()->SetValue(0.0F);
            fit.w.SetValue(kept);
            fit.learner->ResetLearningRate(step < 2 ? 0.01 : 0.5);
        }
        BOOST_TEST(!fit.trainer->TrainMinibatch(Feed(), false, Cpu));
        return NumbersOf(fit.w.Value());
    };
    BOOST_TEST(SameOnAll([&] { return train(true); }) == SameOnAll([&] { return train(false); }));
}

BOOST_AUTO_TEST_CASE(ConstantsAreBroadcastOrCompared)
{
    const auto train = [](size_t seed, bool isReadOnly) {
        const NDArrayViewPtr value = ViewOf(DataType::Float, {2}, RandomNumbers(2, seed));
        const Fit fit(With({}), Constant(value->Alias(isReadOnly), L"scale"));
        fit.Step();
        return NumbersOf(fit.w.Value());
    };
    BOOST_TEST(SameOnAll([&] { return train(WorkerRank(), false); }) == SameOnAll([&] { return train(0, true); }));
    RequireAllStop("'scale' [2] of Float on a CPU, which is read-only", [&] { train(WorkerRank(), true); });
}

BOOST_AUTO_TEST_CASE(ReadersMustShareOneMinibatch)
{
    const TemporaryFile file(Lines(24));
    const TemporaryFile copy(Lines(24), "copy.ctf");
    const std::array own{TemporaryFile(Lines(24)), TemporaryFile(Lines(23) + "|x 1 1\n"), TemporaryFile(Lines(12, 50))};
    std::vector<Wrap> wraps = Synchronous;
    wraps.emplace_back(Blocks);
    for (const Wrap& wrap : wraps)
    {
        const auto train = [&](const TemporaryFile& data, const TextFormatReaderOptions& options) {
            const Fit fit(wrap);
            fit.Train(Reader(data, options));
            return NumbersOf(fit.w.Value());
        };
        const auto fileOrCopy = [&]() -> const TemporaryFile& { return WorkerRank() == 1 ? copy : file; };
        RequireAllStop("gives all 3 ranks the same samples",
                       [&] { train(fileOrCopy(), {.maxSweeps = 1, .distributed = false}); });
        RequireAllStop("the ranks hold different data", [&] { train(own.at(WorkerRank() % 2), {.maxSweeps = 1}); });
        RequireAllStop("in a different order",
                       [&] { train(file, {.maxSweeps = 1, .randomizationSeed = WorkerRank()}); });

        SameOnAll([&] { return train(fileOrCopy(), {.maxSweeps = 1}); });
        SameOnAll([&] { return train(own.at(WorkerRank()), {.maxSweeps = 1, .distributed = false}); });
        SameOnAll(
            [&] { return train(file, {.maxSweeps = 1, .distributed = false, .randomizationSeed = WorkerRank()}); });
    }
}

// The last minibatch of the second file has one sample, so two ranks see only the first reader in that update.
BOOST_AUTO_TEST_CASE(ARankMaySkipItsEmptyShareOfOneOfTwoReaders)
{
    const TemporaryFile first(Lines(12));
    const TemporaryFile second(Lines(7, 50));
    const auto train = [&] {
        const Fit fit;
        const std::array sources{Reader(first, {.maxSweeps = 1}), Reader(second, {.maxSweeps = 1})};
        for (size_t step = 0; step < 2; ++step)
        {
            size_t samples = 0;
            for (const MinibatchSourcePtr& source : sources)
                if (const Streams batch = fit.Read(*source); batch.at(fit.x).numberOfSamples != 0)
                {
                    fit.trainer->ComputeGradients(batch, Cpu);
                    samples += batch.at(fit.x).numberOfSamples;
                }
            fit.learner->Update(samples);
        }
        return NumbersOf(fit.w.Value());
    };
    BOOST_TEST(RelativeError(SameOnAll(train), train()) < 1e-5);
}

BOOST_AUTO_TEST_CASE(AWarmUpMayReadTheWholeMinibatchUntilItEnds)
{
    const TemporaryFile file(Lines(24));
    RunWorkers(3, [&] {
        const Fit fit(With({}, 12));
        BOOST_TEST(Throws("the same samples", [&] { fit.Train(Reader(file, {.distributed = false})); }));
        BOOST_TEST(fit.trainer->TotalNumberOfSamplesSeen() == 12U);
    });
    RequireAllStop("during its warm-up", [&] { Fit(With({}, 12)).Train(Reader(file)); });
}

BOOST_AUTO_TEST_CASE(ADefaultShareNeedsALearnerThatSums)
{
    struct ByHand final : Learner
    {
        explicit ByHand(const LearnerPtr& local) : Learner(local->Parameters(), 1.0), inner(local) {}
        bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradients, size_t samples, bool sweepEnd) override
        {
            MPICommunicator()->AggregateInPlace({gradients.begin()->second}, MPICommunicator()->Workers());
            return inner->Update(gradients, samples * WorkerCount(), sweepEnd);
        }
        void ResetSmoothedGradients() override {}

        LearnerPtr inner;
    };
    const TemporaryFile file(Lines(24));
    const auto train = [&](const Wrap& wrap) {
        const Fit fit(wrap);
        fit.Train(Reader(file));
        return NumbersOf(fit.w.Value());
    };
    RequireAllStop("but the learner is not distributed", [&] { train(std::identity()); });
    const Numbers byHand =
        SameOnAll([&] { return train([](const LearnerPtr& local) { return std::make_shared<ByHand>(local); }); });
    BOOST_TEST(RelativeError(byHand, train(std::identity())) < 1e-5);

    RunWorkers(3, [&] {
        const Fit fit(std::identity{});
        const MinibatchSourcePtr source = Reader(file);
        const auto& share = source->GetNextMinibatch(0, 6, WorkerCount(), WorkerRank(), Cpu);
        BOOST_TEST(fit.trainer->TrainMinibatch({{fit.x, share.begin()->second}}, Cpu));
    });
}

BOOST_AUTO_TEST_CASE(AValidationOnOneRankNeedsTheWholeData)
{
    const TemporaryFile file(Lines(24));
    const TemporaryFile other(Lines(24, 1));
    for (const bool trainsOn : {false, true})
        BOOST_TEST(Throws(".distributed = false", [&] {
            RunWorkers(3, [&] {
                const Fit fit;
                fit.Step();
                if (WorkerRank() == 0)
                    fit.trainer->TestMinibatch(fit.Read(*Reader(file)), Cpu);
                if (trainsOn)
                    fit.Step();
            });
        }));
    BOOST_TEST(Throws("the validation on rank 0 would see only a part", [&] {
        RunWorkers(3, [&] {
            const Fit fit;
            const MinibatchSourcePtr source = Reader(file);
            for (size_t step = 0; step < 8 && WorkerRank() == 0; ++step)
                Evaluate(fit.loss, {{fit.x, fit.Read(*source).at(fit.x).data}});
        });
    }));
    const TemporaryFile uneven(Lines(25)); // Its last minibatch has empty shares.
    for (const auto& reading : {std::pair(&file, MinibatchSource::InfinitelyRepeat), std::pair(&uneven, size_t{1})})
        BOOST_TEST(Throws("the validation on rank 0 would see only a part", [&] {
            RunWorkers(3, [&] {
                const Fit fit;
                const MinibatchSourcePtr source = Reader(*reading.first, {.maxSweeps = reading.second});
                for (size_t step = 0; step < 4 && WorkerRank() == 0; ++step)
                    Evaluate(fit.loss, {{fit.x, fit.Read(*source).at(fit.x).data}});
            });
        }));
    for (const bool isDistributed : {false, true})
        RequireAllStop("the ranks hold different data", [&] {
            const Fit fit;
            fit.trainer->TestMinibatch(fit.Read(*Reader(WorkerRank() == 2 ? other : file)), Cpu, isDistributed);
        });

    RunWorkers(3, [&] {
        const Fit fit;
        const auto test = [&](const Streams& batch) { BOOST_TEST(fit.trainer->TestMinibatch(batch, Cpu) > 0); };
        test(fit.Read(*Reader(file)));
        const Streams trained = fit.Read(*Reader(file));
        fit.trainer->TrainMinibatch(trained, Cpu);
        if (WorkerRank() != 0)
            return;
        test(trained);
        Evaluate(fit.loss, {{fit.x, fit.Read(*Reader(file)).at(fit.x).data}});
        test(fit.Read(*Reader(file, {.distributed = false})));
    });
}

BOOST_AUTO_TEST_CASE(AResumeNeedsTheSameData)
{
    const TemporaryFile file(Lines(24));
    const TemporaryFile other(Lines(23) + "|x 2 0.24\n");
    const std::u32string path = std::filesystem::path(LOCKSTEP_TESTS "/Unit/Samples/source-data-1").u32string();
    Dictionary state = Dictionary::Load({path.begin(), path.end()}); // Saved after 6 samples of `file`.
    const MinibatchSourcePtr source = Reader(file);
    const MinibatchSourcePtr wrong = Reader(other);
    wrong->RestoreFromCheckpoint(source->GetCheckpointState()); // The start fits any data.
    source->RestoreFromCheckpoint(state);
    BOOST_TEST(source->Position() == 6U);
    BOOST_TEST(Throws("saved in other data", [&] { wrong->RestoreFromCheckpoint(state); }));
    BOOST_TEST(wrong->Position() == 0U);

    setenv("LOCKSTEP_RESUME_OTHER_DATA", "1", 1);
    BOOST_CHECK_NO_THROW(wrong->RestoreFromCheckpoint(state));
    unsetenv("LOCKSTEP_RESUME_OTHER_DATA");
    BOOST_TEST(wrong->Position() == 6U);
    state[L"lockstep_data"].Value<Dictionary>()[L"version"] = size_t{2};
    BOOST_TEST(Throws("use a newer one", [&] { source->RestoreFromCheckpoint(state); }));
}

// Rank 1 passes an empty map from step `dryFrom` on. Saving in every step makes the ranks meet after the last
// minibatch.
BOOST_AUTO_TEST_CASE(BlockMomentumEndsWellIfARankRunsDry)
{
    const TemporaryFile file(Lines(24));
    const TemporaryFile saved("", "model");
    for (const size_t dryFrom : {0, 3, 7})
        for (const size_t savesEvery : {1, 4, 100})
            for (const bool endsWithEmptyMap : {true, false})
            {
                SameOnAll([&] {
                    const Fit fit(Blocks);
                    const MinibatchSourcePtr source = Reader(file);
                    for (size_t step = 0;; ++step)
                    {
                        const Streams batch = fit.Read(*source);
                        if ((batch.empty() && !endsWithEmptyMap) ||
                            !fit.trainer->TrainMinibatch(WorkerRank() == 1 && step >= dryFrom ? Streams() : batch, Cpu))
                            break;
                        if ((step + 1) % savesEvery == 0)
                            fit.trainer->SaveCheckpoint(saved.Path());
                    }
                    BOOST_TEST(fit.trainer->TotalNumberOfSamplesSeen() == 32 + 2 * dryFrom);
                    return NumbersOf(fit.w.Value());
                });
            }
}

BOOST_AUTO_TEST_SUITE_END()
