// What keeps a checkpoint from being lost or mixed up: checksums, finite weights, and the owner of a name.
#include "Support.h"

#include <Lockstep/EpochSession.h>
#include <Lockstep/TensorBoard.h>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

using namespace support;
namespace fs = std::filesystem;

namespace
{
struct NumberedSummaries final : ProgressWriter
{
    NumberedSummaries() : ProgressWriter(SIZE_MAX, 0, SIZE_MAX, 0, SIZE_MAX, 0) {}

    void OnWriteTrainingSummary(size_t /*samples*/, size_t /*updates*/, size_t number, double /*loss*/,
                                double /*metric*/, size_t /*milliseconds*/) override
    {
        training.push_back(number);
    }

    void OnWriteTestSummary(size_t /*samples*/, size_t /*updates*/, size_t number, double /*metric*/,
                            size_t /*milliseconds*/) override
    {
        tests.push_back(number);
    }

    std::vector<size_t> training;
    std::vector<size_t> tests;
};

struct HookedSession final : TrainingSession
{
    using TrainingSession::TrainingSession;

    bool OnMinibatchEnd() override
    {
        afterStep();
        return true;
    }

    std::function<void()> afterStep;
};

// Moves a weight towards the data, one sample in each step.
struct Fit
{
    void Step(double target) const { trainer->TrainMinibatch({{x, BatchOf(x, {target})}}, false, Cpu); }
    double Weight() const { return weight.Value()->AsScalar<double>(); }

    // A summary and a validation are due every four samples.
    void Train(
        const TemporaryFile& data, size_t samples, const CheckpointConfig& checkpoints,
        const std::function<void()>& afterStep = [] {}) const
    {
        const auto read = [&](size_t sweeps) {
            return CNTKTextFormatReader(data.Path(), {{L"x", 1}}, {.randomize = false, .maxSweeps = sweeps});
        };
        const MinibatchSourcePtr source = read(100);
        HookedSession session(trainer, source, 1, {{x, source->StreamInfo(L"x")}}, samples, 4, DataUnit::Sample,
                              checkpoints, {read(1), 8, 4}, {nullptr});
        session.afterStep = afterStep;
        session.Train(Cpu);
    }

    Variable x = InputVariable({1}, DataType::Double);
    Parameter weight{{1}, 0.0, Cpu, L"w"};
    FunctionPtr loss = SquaredError(weight, x);
    std::shared_ptr<NumberedSummaries> summaries = std::make_shared<NumberedSummaries>();
    TrainerPtr trainer = CreateTrainer(nullptr, loss, loss, {MomentumSGDLearner({weight}, 0.125, 0.5)}, {summaries});
};

struct Folder
{
    size_t SamplesIn(const std::wstring& checkpoint) const
    {
        const Fit fit;
        fit.trainer->RestoreFromCheckpoint(name + checkpoint);
        return fit.trainer->TotalNumberOfSamplesSeen();
    }

    TemporaryFile data{"|x 1\n|x 2\n|x 3\n"};
    std::wstring name = data.Path() + L".model";
};

void CopyOver(const fs::path& from, const fs::path& to)
{
    fs::copy_file(from, to, fs::copy_options::overwrite_existing);
}
} // namespace

BOOST_FIXTURE_TEST_SUITE(CheckpointTests, Folder)

BOOST_AUTO_TEST_CASE(ZeroedElementsAreAnErrorAndChangeNothing)
{
    const Fit fit;
    for (const std::wstring suffix : {L"", L".ckp"})
    {
        fit.Step(1);
        fit.trainer->SaveCheckpoint(name);
        const Dictionary learner = fit.trainer->ParameterLearners()[0]->CreateCheckpoint();
        const auto& momentum = learner[L"smoothed_gradients"].Value<std::vector<DictionaryValue>>()[0];
        const double element = suffix.empty() ? fit.Weight() : momentum.Value<NDArrayView>().AsScalar<double>();
        std::fstream file(fs::path(name + suffix), std::ios::in | std::ios::out | std::ios::binary);
        const size_t place = std::string(std::istreambuf_iterator<char>(file), {})
                                 .rfind(std::string_view(reinterpret_cast<const char*>(&element), sizeof element));
        BOOST_REQUIRE(place != std::string::npos);
        file.seekp(static_cast<std::streamoff>(place)) << std::string(sizeof element, '\0') << std::flush;

        fit.Step(2);
        const double before = fit.Weight();
        BOOST_TEST(Throws("its checksum is", [&] { fit.trainer->RestoreFromCheckpoint(name); }));
        BOOST_TEST(fit.Weight() == before);
    }
}

BOOST_AUTO_TEST_CASE(TheFilesMustBeOfOneSave)
{
    const Fit fit;
    fit.trainer->SaveCheckpoint(name + L"-earlier");
    fit.Step(1);
    const std::vector<std::function<void()>> mixUps{
        [&] { CopyOver(name + L"-earlier", name); },
        [&] { CopyOver(name + L"-earlier.ckp", name + L".ckp"); },
        [&] { Function::Load(name + L"-earlier", Cpu)->Save(name); },
    };
    for (const auto& mixUp : mixUps)
    {
        fit.trainer->SaveCheckpoint(name);
        mixUp();
        BOOST_TEST(Throws("are of different saves", [&] { fit.trainer->RestoreFromCheckpoint(name); }));
    }

    fit.trainer->SaveCheckpoint(name);
    Dictionary edited = Dictionary::Load(name + L".ckp");
    edited[L"ExternalState"].Value<Dictionary>()[L"note"] = 7;
    edited.Save(name + L".ckp");
    BOOST_TEST(fit.trainer->RestoreFromCheckpoint(name)[L"note"].Value<int>() == 7);
}

BOOST_AUTO_TEST_CASE(EqualTrainingGivesEqualStateFilesWhateverTheUids)
{
    const auto saved = [&] {
        const Fit fit;
        fit.trainer->RestoreFromCheckpoint(name);
        fit.Step(1);
        fit.trainer->SaveCheckpoint(name + L"-next");
        std::ifstream file(fs::path(name + L"-next.ckp"), std::ios::binary);
        return std::string(std::istreambuf_iterator<char>(file), {});
    };
    Fit().trainer->SaveCheckpoint(name);
    BOOST_TEST((saved() == saved()));
}

BOOST_AUTO_TEST_CASE(ARestoreComparesReadOnlyValues)
{
    const auto trainerWith = [](double last) {
        const Variable x = InputVariable({2}, DataType::Double);
        const Parameter weights({2}, 0.0);
        const Constant fixed(ViewOf(DataType::Double, {2}, {1, last})->Alias(true));
        return CreateTrainer(nullptr, SquaredError(weights + fixed, x), {SGDLearner({weights}, 0.1)});
    };
    trainerWith(2)->SaveCheckpoint(name);
    trainerWith(2)->RestoreFromCheckpoint(name);
    BOOST_TEST(Throws("is read-only", [&] { trainerWith(3)->RestoreFromCheckpoint(name); }));
}

BOOST_AUTO_TEST_CASE(NonFiniteWeightsReplaceNoFiniteCheckpoint)
{
    for (const double bad : {HUGE_VAL, double{NAN}})
    {
        const Fit fit;
        fit.Step(1);
        fit.trainer->SaveCheckpoint(name);
        fit.Step(bad);
        BOOST_TEST(Throws("'w'", [&] { fit.trainer->SaveCheckpoint(name); }));
        BOOST_TEST(Throws("is NaN or infinite after step 2", [&] { fit.trainer->SaveCheckpoint(name); }));
        BOOST_TEST(SamplesIn(L"") == 1U);
        for (int time = 0; time < 2; ++time) // A program may keep such weights for inspection.
            fit.trainer->SaveCheckpoint(name + std::to_wstring(bad));
    }
}

BOOST_AUTO_TEST_CASE(ASessionStopsWhenItDiverges)
{
    for (const CheckpointConfig& checkpoints : {CheckpointConfig(L""), CheckpointConfig(name, 2),
                                                CheckpointConfig(name + L"-", 2, DataUnit::Sample, true, true)})
    {
        const Fit fit;
        const auto spoil = [&] {
            if (fit.trainer->TotalNumberOfSamplesSeen() == 3)
                fit.weight.Value()->SetValue(double{NAN});
        };
        BOOST_TEST(Throws("training has diverged, and these weights are not saved: Parameter('w'",
                          [&] { fit.Train(data, 9, checkpoints, spoil); }));
    }
    BOOST_TEST(SamplesIn(L"") == 2U);
    BOOST_TEST(SamplesIn(L"-0") == 2U);
    BOOST_TEST(!fs::exists(name + L"-1"));
}

BOOST_AUTO_TEST_CASE(WeightsMayBeInfiniteFromTheStart)
{
    Fit fit;
    const Parameter mask({1}, -HUGE_VAL);
    const FunctionPtr loss = fit.loss + Exp(mask);
    fit.trainer = CreateTrainer(nullptr, loss, loss, {SGDLearner({fit.weight}, 0.125)});
    fit.Train(data, 5, {name, 2});
    BOOST_TEST(fit.trainer->TotalNumberOfSamplesSeen() == 5U);
}

BOOST_AUTO_TEST_CASE(ASessionSavesItsLastPartialSweep)
{
    for (const size_t samples : {2, 5, 7})
        for (const size_t sweeps : {size_t{1}, size_t{2}, SIZE_MAX})
        {
            Fit().Train(data, samples, {name, sweeps, DataUnit::Sweep, false});
            BOOST_TEST(SamplesIn(L"") == samples);
        }
}

BOOST_AUTO_TEST_CASE(SummariesAreNumberedOnAfterAResume)
{
    const auto numbersUpTo = [&](size_t samples) {
        const Fit fit;
        fit.Train(data, samples, {name, 4});
        BOOST_TEST(fit.summaries->tests == fit.summaries->training);
        BOOST_TEST(fit.summaries->TotalTrainingUpdates() == samples);
        return fit.summaries->training;
    };
    BOOST_TEST((numbersUpTo(8) == std::vector<size_t>{1, 2}));
    BOOST_TEST((numbersUpTo(14) == std::vector<size_t>{3, 4}));
    BOOST_TEST((numbersUpTo(20) == std::vector<size_t>{5, 6}));
}

BOOST_AUTO_TEST_CASE(ASessionLeavesALongerNameAlone)
{
    Fit().Train(data, 9, {name + L"12"});
    Fit().trainer->SaveCheckpoint(name + L"13");
    for (const auto& [suffix, keepsAll] : {std::pair(L"1", false), std::pair(L"", true)})
    {
        const Fit fit;
        fit.Train(data, 2, {name + suffix, 2, DataUnit::Sample, true, keepsAll});
        BOOST_TEST(fit.trainer->TotalNumberOfSamplesSeen() == 2U);
    }
    BOOST_TEST(Throws("which another run saved",
                      [&] { Fit().Train(data, 9, {name + L"1", 1, DataUnit::Sample, false, true}); }));
    BOOST_TEST(SamplesIn(L"12") == 9U);
}

BOOST_AUTO_TEST_CASE(TwoSessionsCannotShareAName)
{
    Fit().Train(data, 1, {name}, [&] {
        BOOST_TEST(Throws("is in use by another job", [&] { Fit().Train(data, 1, {name}); }));
        EpochSessionOptions options;
        options.modelPath = name;
        options.createLearner = SGDLearner;
        BOOST_TEST(Throws("is in use by another job", [&] { EpochSession(options, Cpu).Train(); }));
    });
    BOOST_TEST(Throws("is in use by another job", [&] { RunWorkers(2, [&] { Fit().Train(data, 2, {name}); }); }));
    RunWorkers(2, [&] {
        for (const size_t samples : {1, 2})
            Fit().Train(data, samples, {name + L"-" + std::to_wstring(WorkerRank())});
    });
}

BOOST_AUTO_TEST_CASE(ASaveUnderAnotherNameLeavesTheFirstProtected)
{
    RunWorkers(2, [&] {
        const Fit fit;
        fit.Step(1 + static_cast<double>(WorkerRank()));
        for (size_t round = 0; WorkerRank() == 0 && round < 2; ++round)
        {
            fit.Step(1);
            fit.trainer->SaveCheckpoint(name);
            fit.trainer->SaveCheckpoint(name + L"-best");
        }
        InitializeDistributed()->Barrier();
        if (WorkerRank() == 1)
            BOOST_TEST(Throws("is in use by another job", [&] { fit.trainer->SaveCheckpoint(name); }));
        InitializeDistributed()->Barrier();
    });
}

BOOST_AUTO_TEST_CASE(RanksThatTrainApartCannotReplaceEachOthersSaves)
{
    const auto run = [&](double spread, bool takesOver) {
        RunWorkers(2, [&] {
            const Fit fit;
            if (takesOver && WorkerRank() == 1)
                fit.trainer->RestoreFromCheckpoint(name);
            fit.Step(1 + spread * static_cast<double>(WorkerRank()));
            fit.trainer->SaveCheckpoint(name);
            InitializeDistributed()->Barrier();
        });
    };
    run(0, false);
    BOOST_TEST(Throws("is in use by another job", [&] { run(1, false); }));
    run(1, true);
    BOOST_TEST(SamplesIn(L"") == 2U);
}

BOOST_AUTO_TEST_CASE(AnInfiniteRunningVarianceReplacesNoFiniteCheckpoint)
{
    const Variable x = InputVariable({1}, DataType::Float);
    const Constant mask({1}, 0.0F);
    const FunctionPtr normalized =
        BatchNormalization(x, Parameter({1}, 1.0F), Parameter({1}, 0.0F), Constant({1}, 0.0F),
                           Constant({1}, 1.0F, Cpu, L"variance"), Constant::Scalar(0.0F), false, 100);
    const FunctionPtr loss = Square(normalized) + Exp(mask);
    const TrainerPtr trainer = CreateTrainer(nullptr, loss, {SGDLearner(loss->Parameters(), 0.01)});
    const auto stepAndSave = [&](float first) {
        trainer->TrainMinibatch({{x, Value::CreateBatch({1}, std::vector{first, 2.0F}, Cpu)}}, false, Cpu);
        trainer->SaveCheckpoint(name);
    };
    stepAndSave(1);
    mask.Value()->SetValue(-HUGE_VALF);
    stepAndSave(1);
    BOOST_TEST(Throws("'variance'", [&] { stepAndSave(1e25F); }));
}

BOOST_AUTO_TEST_CASE(AForkedChildInheritsNeitherTheClaimNorTheStopHandler)
{
    std::array<int, 2> hasStarted{};
    BOOST_REQUIRE(pipe(hasStarted.data()) == 0);
    pid_t child = -1;
    char byte = 0;
    {
        const Fit fit;
        fit.trainer->SaveCheckpoint(name);
        BOOST_TEST(!fit.trainer->ShouldStop());
        child = fork();
        if (child == 0)
            _exit(write(hasStarted[1], &byte, 1) == 1 && sleep(600) == 0 ? 1 : 2);
    }
    BOOST_REQUIRE(child > 0);
    BOOST_TEST(read(hasStarted[0], &byte, 1) == 1);
    const Fit next;
    next.Step(1);
    BOOST_CHECK_NO_THROW(next.trainer->SaveCheckpoint(name));
    kill(child, SIGTERM);
    int status = 0;
    waitpid(child, &status, 0);
    BOOST_TEST(WIFSIGNALED(status));
    std::ranges::for_each(hasStarted, close);
}

BOOST_AUTO_TEST_CASE(TheFlushBeforeAPreemptedExitReachesTensorBoardEvents)
{
    Internal::TensorBoardFileWriter writer(name + L"-events");
    writer.WriteValue(L"last value", 1, 1);
    std::fflush(nullptr);
    std::ifstream file(fs::directory_iterator(name + L"-events")->path(), std::ios::binary);
    BOOST_TEST(std::string(std::istreambuf_iterator<char>(file), {}).find("last value") != std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
