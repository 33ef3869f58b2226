// Jobs that start, end or fail in different ways. jobs.py runs them and checks the outcome.
#include <CNTKLibrary.h>

#include <mpi.h>

#include <iostream>
#include <thread>

using namespace cntk;

namespace
{
void Train(size_t steps, const DataParallelOptions& options = {}, size_t width = 2, double laterRate = 0.1)
{
    const Variable x = InputVariable({width}, DataType::Float);
    const Parameter weights({width}, 1.0F, DeviceDescriptor::UseDefaultDevice(), L"w");
    const FunctionPtr loss = SquaredError(weights, x);
    const TrainerPtr trainer = CreateTrainer(
        loss, loss, {DataParallelDistributedLearner(SGDLearner({weights}, std::vector{0.1, laterRate}), options)});
    const ValuePtr sample = Value::CreateBatch(x.Shape(), std::vector<float>(width), DeviceDescriptor::CPUDevice());
    for (size_t step = 0; step < steps; ++step)
        trainer->TrainMinibatch({{x, sample}}, false);
}

void Report()
{
    InitializeDistributed();
    const DistributedCommunicatorPtr communicator = InitializeDistributed();
    Train(2);
    std::ostringstream line;
    line << "rank " << WorkerRank() << " of " << WorkerCount() << ", local " << LocalWorkerRank() << ", "
         << communicator->Workers().size() << " workers, " << GetMaxNumCPUThreads() << " threads\n";
    std::cout << line.str() << std::flush;
}

// Rank 1 does `interruption` after two steps, while the others go on.
void Interrupt(const std::function<void()>& interruption, const DataParallelOptions& options = {})
{
    Train(WorkerRank() == 1 ? 2 : 3, options);
    if (WorkerRank() == 1)
        interruption();
}

void PrintDevice()
{
    const std::wstring device = DeviceDescriptor::UseDefaultDevice().AsString(); // Before the job is joined.
    std::printf("%zu: %ls\n", WorkerRank(), device.c_str());
}

void LockGpu0()
{
    std::puts(DeviceDescriptor::TrySetDefaultDevice(DeviceDescriptor::GPUDevice(0), true) ? "locked" : "refused");
    InitializeDistributed()->Barrier();
}

void JoinOnlyOnRank0()
{
    if (std::getenv("OMPI_COMM_WORLD_RANK") == std::string("0"))
        InitializeDistributed();
    std::this_thread::sleep_for(std::chrono::minutes(10));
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
    const auto stall = [] { std::this_thread::sleep_for(10min); };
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
             Train(1);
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
        {"different-schedules", [] { Train(1, {}, 2, WorkerRank() == 0 ? 0.01 : 0.5); }},
        {"throws", [] { Interrupt([] { throw std::runtime_error("the disk is on fire"); }); }},
        {"exits-with-failure", [] { Interrupt([] { std::exit(7); }); }},
        {"ends-early", [] { Interrupt([] {}); }},
        {"stalls", [&] { Interrupt(stall, {.timeout = 1500ms}); }},
        {"stalls-at-a-barrier", [&] { WorkerRank() == 1 ? stall() : InitializeDistributed()->Barrier(); }},
        {"different-models", [] { Train(1, {}, 2 + WorkerRank()); }},
    };
    scenarios.at(argc == 2 ? argv[1] : "")();
}
