// Jobs that start, end or fail in different ways. jobs.py runs them and checks the outcome.
#include <CNTKLibrary.h>

#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

using namespace cntk;

namespace
{
struct Job
{
    Job() : Job(DataParallelOptions()) {}

    explicit Job(const DataParallelOptions& options, size_t width = 2, double laterRate = 0.1)
        : x(InputVariable({width}, DataType::Float)), weights({width}, 1.0F, DeviceDescriptor::UseDefaultDevice(), L"w")
    {
        const FunctionPtr loss = SquaredError(weights, x);
        const LearnerPtr local = MomentumSGDLearner({weights}, std::vector{0.1, laterRate}, 0.9);
        trainer = CreateTrainer(loss, loss, {DataParallelDistributedLearner(local, options)});
    }

    // Each step has 6 samples, or one for each of more ranks, which are divided among the ranks.
    void TrainUntil(size_t steps) const
    {
        for (size_t step = trainer->TotalNumberOfUnitsSeen(DataUnit::Minibatch); step < steps; ++step)
        {
            std::vector<float> own;
            for (size_t sample = WorkerRank(); sample < std::max<size_t>(6, WorkerCount()); sample += WorkerCount())
                for (size_t i = 0; i < x.Shape().TotalSize(); ++i)
                    own.push_back(static_cast<float>((step * 7 + sample * 3 + i) % 11));
            trainer->TrainMinibatch({{x, Value::CreateBatch(x.Shape(), own, DeviceDescriptor::CPUDevice())}}, false);
        }
    }

    Variable x;
    Parameter weights;
    TrainerPtr trainer;
};

std::string Setting(const char* name, const char* fallback)
{
    const char* text = std::getenv(name);
    return text ? text : fallback;
}

void Report()
{
    InitializeDistributed();
    const DistributedCommunicatorPtr communicator = InitializeDistributed();
    Job().TrainUntil(2);
    std::ostringstream line;
    line << "rank " << WorkerRank() << " of " << WorkerCount() << ", local " << LocalWorkerRank() << ", "
         << communicator->Workers().size() << " workers, " << GetMaxNumCPUThreads() << " threads\n";
    std::cout << line.str() << std::flush;
}

// The rank that ODD_RANK names calls `interruption` after two steps, while the others go on to a third.
void Interrupt(const std::function<void(const Job&)>& interruption, const DataParallelOptions& options = {})
{
    const Job job(options);
    InitializeDistributed()->Barrier(); // A slow start must not count against a short timeout.
    const bool isOdd = std::to_string(WorkerRank()) == Setting("ODD_RANK", "1");
    job.TrainUntil(isOdd ? 2 : 3);
    if (isOdd)
        interruption(job);
}

// Trains with gradients that are large enough to be sent in the background. It resumes from the file that CHECKPOINT
// names, and prints its weights. If PAUSE names a file, it waits partway through until that file exists.
void TrainWithCheckpoints()
{
    const std::string pause = Setting("PAUSE", "");
    const Job job(
        {.timeout = std::chrono::seconds(pause.empty() ? 0 : 4), .shardUpdate = Setting("SHARDED", "") == "1"}, 50000);
    InitializeDistributed()->Barrier();
    const std::filesystem::path checkpoint = Setting("CHECKPOINT", "");
    if (std::filesystem::exists(checkpoint))
        job.trainer->RestoreFromCheckpoint(checkpoint.wstring());
    const size_t first = job.trainer->TotalNumberOfUnitsSeen(DataUnit::Minibatch);
    job.TrainUntil(4);
    job.trainer->SaveCheckpoint(checkpoint.wstring());
    job.TrainUntil(6);
    if (!pause.empty())
        for (std::ofstream(pause + std::to_string(WorkerRank())).flush(); !std::filesystem::exists(pause);)
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
    job.TrainUntil(10);
    const NDArrayViewPtr weights = job.weights.Value()->DeepClone(DeviceDescriptor::CPUDevice());
    const float* values = weights->DataBuffer<float>();
    std::printf("%zu %.9g %.9g %.9g\n", first, values[0], values[25001], values[49999]);
}

// All ranks make a sum, except that the rank that ODD_RANK names calls `odd`. Each prints its error and then lingers,
// because mpiexec ends all ranks when one exits. SUM_TIMEOUT is the timeout, but not that of joining.
void SumExceptOnOneRank(const std::function<void()>& odd)
{
    const bool isOdd = std::to_string(WorkerRank()) == Setting("ODD_RANK", "1");
    setenv("LOCKSTEP_TIMEOUT", Setting("SUM_TIMEOUT", "60").c_str(), 1);
    const DistributedCommunicatorPtr all = InitializeDistributed();
    all->Barrier();
    try
    {
        isOdd ? odd() : all->AggregateInPlace({std::make_shared<NDArrayView>(1.0F, NDShape{100000})}, all->Workers());
    }
    catch (const std::runtime_error& error)
    {
        std::cout << std::string("caught: ") + error.what() + "\n" << std::flush;
        std::this_thread::sleep_for(std::chrono::seconds(2));
    }
}

// Rank 1 begins a sum only after rank 0 has timed out in it and has freed its tensor, which is so large that it is
// unmapped. MPI's own barriers order this, and keep MPI at work on whatever rank 0 has left pending.
void SumAfterThePeerHasGivenUp()
{
    const bool isLate = WorkerRank() == 1;
    setenv("LOCKSTEP_TIMEOUT", isLate ? "60" : "0.5", 1);
    const DistributedCommunicatorPtr all = InitializeDistributed();
    if (isLate)
        MPI_Barrier(MPI_COMM_WORLD);
    try
    {
        all->AggregateInPlace({std::make_shared<NDArrayView>(1.0F, NDShape{10'000'000})}, all->Workers());
    }
    catch (const std::runtime_error& error)
    {
        std::cout << std::string("caught: ") + error.what() + "\n" << std::flush;
    }
    if (!isLate)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
}

// In step 3, all ranks but the first have an infinite gradient for one weight, which the first rank updates.
void MeetAnInfinity()
{
    const Job job({}, 1000);
    job.TrainUntil(2);
    std::vector<float> sample(1000);
    sample[5] = WorkerRank() == 0 ? 0 : HUGE_VALF;
    job.trainer->TrainMinibatch({{job.x, Value::CreateBatch({1000}, sample, DeviceDescriptor::CPUDevice())}}, false);
    job.TrainUntil(5);
}

void PrintDevice()
{
    // This deliberately comes before joining the job.
    const std::wstring device = DeviceDescriptor::UseDefaultDevice().AsString();
    std::printf("%zu: %ls\n", WorkerRank(), device.c_str());
}

void LockGpu0()
{
    std::puts(DeviceDescriptor::TrySetDefaultDevice(DeviceDescriptor::GPUDevice(0), true) ? "locked" : "refused");
    InitializeDistributed()->Barrier();
}

// Returns the rank before the job has been joined.
std::string LaunchedRank()
{
    return Setting("OMPI_COMM_WORLD_RANK", "") + Setting("PMI_RANK", "") + Setting("RANK", "");
}

void JoinOnlyOnRank0()
{
    if (LaunchedRank() == "0")
        InitializeDistributed();
    std::this_thread::sleep_for(std::chrono::minutes(10));
}

// Rank 0 begins to wait for rank 1, and both are then suspended for longer than the timeout. A child of each rank
// resumes it, rank 0 first.
void SuspendAllRanks(const std::function<void()>& waitForAll)
{
    const bool isLate = LaunchedRank() == "1";
    const pid_t rank = getpid();
    const pid_t child = fork();
    if (child == 0)
    {
        usleep(300'000);
        kill(rank, SIGSTOP);
        usleep(isLate ? 5'200'000 : 5'000'000);
        kill(rank, SIGCONT);
        _exit(0);
    }
    if (isLate)
        waitpid(child, nullptr, 0);
    waitForAll();
}

// Rank 0 starts rank 1 itself, and waits for it to exit.
void StartThePeer()
{
    const pid_t child = fork();
    setenv("RANK", child == 0 ? "1" : "0", 1);
    InitializeDistributed()->Barrier();
    if (child != 0)
        waitpid(child, nullptr, 0);
}

// Prints how many files in /dev/shm this rank has mapped, and whether it has mapped a System V segment.
void CountSharedMemory()
{
    InitializeDistributed();
    std::ifstream maps("/proc/self/maps");
    int named = 0;
    int nameless = 0;
    for (std::string line; std::getline(maps, line);)
    {
        named += line.find("/dev/shm/") != std::string::npos && !line.ends_with(" (deleted)") ? 1 : 0;
        nameless += line.find("/SYSV00000000 (deleted)") != std::string::npos ? 1 : 0;
    }
    std::printf("%d %d\n", named, nameless > 0 ? 1 : 0);
}

void UseOwnMpi(bool finalize)
{
    MPI_Init(nullptr, nullptr);
    Report();
    DistributedCommunicator::Finalize();
    MPI_Barrier(MPI_COMM_WORLD);
    if (finalize)
        MPI_Finalize();
}
} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): what happens to an uncaught exception is under test
int main(int argc, char** argv)
{
    using namespace std::chrono_literals;
    const auto stall = [](const auto&...) { std::this_thread::sleep_for(10min); };
    const std::map<std::string, std::function<void()>> scenarios{
        {"forgets-to-finalize", Report},
        {"finalizes-twice",
         [] {
             Report();
             DistributedCommunicator::Finalize();
             DistributedCommunicator::Finalize();
         }},
        {"trains-after-finalize",
         [] {
             Report();
             DistributedCommunicator::Finalize();
             Job().TrainUntil(1);
         }},
        {"own-mpi", [] { UseOwnMpi(true); }},
        {"own-mpi-forgets-to-finalize", [] { UseOwnMpi(false); }},
        {"own-mpi-finalizes-at-exit",
         [] {
             std::atexit([] { MPI_Finalize(); });
             UseOwnMpi(false);
         }},
        {"never-joins", JoinOnlyOnRank0},
        {"device", PrintDevice},
        {"locks-gpu-0", LockGpu0},
        {"device-without-gpu-0",
         [] {
             DeviceDescriptor::SetExcludedDevices({DeviceDescriptor::GPUDevice(0)});
             PrintDevice();
         }},
        {"chooses-gloo",
         [] {
             InitializeDistributed({DistributedBackend::Gloo});
             Report();
         }},
        {"checkpoints", TrainWithCheckpoints},
        {"meets-an-infinity", MeetAnInfinity},
        {"different-schedules", [] { Job({}, 2, WorkerRank() == 0 ? 0.01 : 0.5).TrainUntil(1); }},
        {"different-models", [] { Job({}, 2 + WorkerRank()).TrainUntil(1); }},
        {"throws", [] { Interrupt([](const Job&) { throw std::runtime_error("the disk is on fire"); }); }},
        {"exits-with-failure", [] { Interrupt([](const Job&) { std::exit(7); }); }},
        {"is-killed", [] { Interrupt([](const Job&) { std::raise(SIGKILL); }); }},
        {"ends-early", [] { Interrupt([](const Job&) {}); }},
        {"saves-alone", [] { Interrupt([](const Job& job) { job.trainer->SaveCheckpoint(L"/nowhere/model"); }); }},
        {"stalls", [&] { Interrupt(stall, {.timeout = 1500ms}); }},
        {"stalls-and-is-caught",
         [&] {
             try
             {
                 Interrupt(stall, {.timeout = 1500ms});
             }
             catch (const std::runtime_error& error)
             {
                 std::puts(error.what());
             }
         }},
        {"stalls-at-first",
         [&] {
             const Job job({.timeout = 1500ms});
             WorkerRank() == 0 ? stall() : job.TrainUntil(1);
         }},
        {"stalls-at-the-end", [&] { WorkerRank() == 0 ? stall() : void(); }},
        {"stops-at-the-end",
         [] {
             InitializeDistributed()->Barrier();
             if (Setting("FINALIZES", "") == "1")
                 DistributedCommunicator::Finalize();
             if (WorkerRank() == 1)
                 std::raise(SIGSTOP);
         }},
        {"works-on-at-the-end",
         [] {
             InitializeDistributed()->Barrier();
             std::this_thread::sleep_for(WorkerRank() == 0 ? 5s : 0s);
         }},
        {"starts-its-peer", StartThePeer},
        {"counts-shared-memory", CountSharedMemory},
        {"is-suspended-while-joining", [] { SuspendAllRanks([] { InitializeDistributed(); }); }},
        {"is-suspended-in-a-barrier",
         [] {
             InitializeDistributed()->Barrier();
             SuspendAllRanks([] { InitializeDistributed()->Barrier(); });
         }},
        {"all-are-slow",
         [] {
             const Job job({.timeout = 1500ms});
             job.TrainUntil(1);
             std::this_thread::sleep_for(std::chrono::seconds(std::stoi(Setting("PAUSE_SECONDS", "2"))));
             job.TrainUntil(2);
         }},
        {"swaps-two-trainers",
         [] {
             const std::array<Job, 2> twins;
             for (const size_t twin : {size_t{0}, size_t{1}, WorkerRank()})
                 twins.at(twin).TrainUntil(twins.at(twin).trainer->TotalNumberOfUnitsSeen(DataUnit::Minibatch) + 1);
         }},
        {"is-killed-and-leaves-a-child",
         [] {
             Interrupt([](const Job&) { std::raise(std::system("sleep 20 &") + SIGKILL); },
                       {.timeout = 15s}); // NOLINT(cert-env33-c)
         }},
        {"is-late-for-a-sum",
         [] { SumExceptOnOneRank([] { sleep(static_cast<unsigned>(std::stoi(Setting("SUM_TIMEOUT", "")) + 2)); }); }},
        {"sums-after-its-peer-has-given-up", SumAfterThePeerHasGivenUp},
        {"skips-a-sum", [] { SumExceptOnOneRank([] { InitializeDistributed()->Barrier(); }); }},
        {"is-killed-before-a-sum", [] { SumExceptOnOneRank([] { std::raise(SIGKILL); }); }},
        {"stalls-at-a-barrier", [&] { WorkerRank() == 1 ? stall() : InitializeDistributed()->Barrier(); }},
    };
    const std::string name = argc == 2 ? argv[1] : "";
    if (name == "without-run-workers")
        Report();
    else
        RunWorkers(scenarios.at(name));
}
