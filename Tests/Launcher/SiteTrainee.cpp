// SiteTrainee TASK [ARGUMENT]: a user's program for the tests of comm=grpc.
#include <CNTKLibrary.h>

#include <cstdio>
#include <string>

using namespace CNTK;

namespace
{
const DeviceDescriptor Cpu = DeviceDescriptor::CPUDevice();

// The loop of the README, on data.ctf. It prints the sequences of each share, by the first value of each.
void Train(const std::string& method)
{
    const Variable x = InputVariable({2}, DataType::Float, L"x");
    const Parameter weights({3000, 2}, DataType::Float, GlorotUniformInitializer(1, 1, 1, 5), Cpu);
    const FunctionPtr loss =
        ReduceMean(Square(Tanh(Times(weights, Dropout(Sin(x), 0.25))) - Constant::Scalar(0.5F)), Axis(0));
    const LearnerPtr local = SGDLearner({weights}, 0.5);
    const TrainerPtr trainer =
        CreateTrainer(loss, loss,
                      {method == "blocks" ? CreateBlockMomentumDistributedLearner(MPICommunicator(), local, 0, 24)
                                          : DataParallelDistributedLearner(local)});
    const MinibatchSourcePtr source =
        CNTKTextFormatReader(L"data.ctf", {{L"x", 2}}, {.randomize = true, .maxSweeps = 2});
    for (;;)
    {
        const auto& batch = source->GetNextMinibatch(10, Cpu);
        if (batch.empty())
            break;
        const MinibatchData& share = batch.at(source->StreamInfo(L"x"));
        std::vector<std::vector<float>> sequences;
        if (share.numberOfSamples != 0)
            share.data->CopyVariableValueTo(x, sequences);
        std::string line = "share " + std::to_string(WorkerRank()) + (share.sweepEnd ? " ends" : " goes-on");
        for (const std::vector<float>& sequence : sequences)
            line += ' ' + std::to_string(static_cast<int>(sequence.front()));
        std::puts(line.c_str());
        std::fflush(stdout);
        trainer->TrainMinibatch({{x, share}}, Cpu);
    }
    loss->Save(L"model" + std::to_wstring(WorkerRank()));
}

// Sums a tensor of this many MiB, and gathers one of a quarter that size.
void Sum(size_t mebibytes)
{
    const DistributedCommunicatorPtr all = InitializeDistributed();
    const size_t workers = WorkerCount();
    const auto termOf = [](size_t rank, size_t index) { return static_cast<float>(index % 1009 + rank); };
    std::vector<float> terms((mebibytes << 18) + 3);
    for (size_t index = 0, rank = WorkerRank(); index < terms.size(); ++index)
        terms[index] = termOf(rank, index);
    const size_t quarter = terms.size() / 4;
    std::vector<NDArrayViewPtr> gathered;
    all->Concatenate({MakeSharedObject<NDArrayView>(NDShape{quarter}, terms.data(), quarter, Cpu)}, gathered,
                     all->Workers());
    all->AggregateInPlace({MakeSharedObject<NDArrayView>(NDShape{terms.size()}, terms)}, all->Workers());
    const auto* pieces = gathered.at(0)->DataBuffer<float>();
    for (size_t index = 0; index < terms.size(); index += 7)
        if (terms[index] != static_cast<float>(workers) * (termOf(0, index) + static_cast<float>(workers - 1) / 2) ||
            (index < quarter * workers && pieces[index] != termOf(index / quarter, index % quarter)))
            throw std::runtime_error("element " + std::to_string(index) + " is wrong");
    std::printf("rank %zu has the right sums\n", WorkerRank());
}
} // namespace

int main(int argc, char** argv) // NOLINT(bugprone-exception-escape): the library reports that
{
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.at(0) == "sum")
        Sum(std::stoul(words.at(1)));
    else
        Train(words.at(0));
}
