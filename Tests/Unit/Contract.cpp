// What every back end must do. Each case runs on all the workers that were launched, with the memory of their default
// device.
#include "Collectives/Gpu/GpuCollectives.h"
#include "Collectives/Job.h"
#include "Support.h"

#include <Lockstep/Layers.h>
#include <Lockstep/Vetting.h>

#include <bit>
#include <numeric>
#include <ranges>

using namespace lockstep;
using namespace support;

namespace
{
constexpr WaitContext ContractWait{Seconds(120), "the contract"};

// Returns element counts around the sizes at which the collectives change their method: the limits of a small
// reduction, of a mailbox and of a piece, or among more ranks those of the blocks that are passed on.
std::vector<size_t> Counts()
{
    if (WorkerCount() > 5)
        return {0, 1, 41, 1500, 16385};
    return {0, 1, 40, 41, 1024, 1025, 65537, 150001};
}

struct Members
{
    size_t rank = WorkerRank();
    size_t size = WorkerCount();
    DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    DeviceCollectives& collectives = CollectivesFor(*JoinJob().collectives, device, ContractWait);
    DistributedCommunicatorPtr all = InitializeDistributed();
};

template <typename T>
class OnDeviceOf
{
public:
    OnDeviceOf(const Members& peers, const std::vector<T>& values)
        : m_storage(values.size() * sizeof(T), peers.device, {values.data()})
    {
    }

    std::span<std::byte> Bytes() const { return {m_storage.Data(), m_storage.Bytes()}; }

    std::vector<T> Read() const
    {
        std::vector<T> values(m_storage.Bytes() / sizeof(T));
        CopyBytes({values.data()}, m_storage.Start(), m_storage.Bytes());
        return values;
    }

private:
    Storage m_storage;
};

constexpr size_t TermPeriod = 1009;

// Sums of these terms have rounding errors, so the result shows in which order they were added.
template <typename T>
std::vector<T> TermsOf(size_t rank, size_t count)
{
    std::vector<T> terms(count);
    for (size_t i = 0; i < count; ++i)
        terms[i] = static_cast<T>((i * 37 + rank * 101) % TermPeriod) / 7;
    return terms;
}

// Returns the ranks of each host, in the order of their lowest ranks. Hosts must have different names, except for the
// sites of comm=grpc, which the ranks' local ranks tell apart.
std::vector<std::vector<size_t>> HostsOf(const Members& peers)
{
    const Job& job = JoinJob();
    std::vector<size_t> sites(peers.size);
    if (job.backends[1] == DistributedBackend::Grpc)
        job.collectives->AllGatherInto(sites, peers.rank - job.localRank, ContractWait);
    std::map<std::pair<std::string, size_t>, size_t> numbers;
    std::vector<std::vector<size_t>> hosts;
    for (size_t rank = 0; rank < peers.size; ++rank)
    {
        const size_t host = numbers.try_emplace({job.hosts[rank], sites[rank]}, numbers.size()).first->second;
        hosts.resize(numbers.size());
        hosts[host].push_back(rank);
    }
    return hosts;
}

// Adds the terms of each host in rank order, and then the sums of the hosts. On one host, that is rank order.
template <typename T>
std::vector<T> SumsOf(const Members& peers, size_t count)
{
    std::vector<T> period(TermPeriod);
    for (const std::vector<size_t>& host : HostsOf(peers))
    {
        std::vector<T> ofHost(TermPeriod);
        for (const size_t rank : host)
            std::ranges::transform(ofHost, TermsOf<T>(rank, TermPeriod), ofHost.begin(), std::plus());
        std::ranges::transform(period, ofHost, period.begin(), std::plus());
    }
    std::vector<T> sums(count);
    for (size_t i = 0; i < count; ++i)
        sums[i] = period[i % TermPeriod];
    return sums;
}

NDArrayViewPtr Filled(double value, const NDShape& shape = {2})
{
    return std::make_shared<NDArrayView>(value, DataType::Float, shape);
}

// The first step and a long wait add messages, so this returns the fewest that this worker sends in a call of `work`.
size_t MessagesOf(const std::function<void()>& work)
{
    size_t fewest = SIZE_MAX;
    for (int repeat = 0; repeat < (JoinJob().backends[1] == DistributedBackend::Serial ? 2 : 5); ++repeat)
    {
        const size_t before = JoinJob().link->MessagesSent();
        work();
        fewest = std::min(fewest, JoinJob().link->MessagesSent() - before);
    }
    return fewest;
}

// Returns a function that makes one training step, on two samples for each worker.
std::function<void()> StepOf(const Members& peers, bool normalizes)
{
    const Variable x = InputVariable({32}, DataType::Float);
    const Variable hidden = Times(Parameter({64, 32}, 0.01F), x);
    const FunctionPtr scores = normalizes ? Layers::BatchNormalization()(hidden) : Tanh(hidden);
    const FunctionPtr loss = ReduceSum(Square(scores), Axis(0));
    const TrainerPtr trainer =
        CreateTrainer(loss, loss, {DataParallelDistributedLearner(SGDLearner(loss->Parameters(), 1e-4))});
    return [=, samples = BatchOf(x, RandomNumbers(64, peers.rank))] { trainer->TrainMinibatch({{x, samples}}, false); };
}
} // namespace

#define CONTRACT(Name)                                                                                                 \
    void Name##OnOneWorker(const Members& peers);                                                                      \
    BOOST_AUTO_TEST_CASE(Name)                                                                                         \
    {                                                                                                                  \
        RunWorkers([] { Name##OnOneWorker({}); });                                                                     \
    }                                                                                                                  \
    void Name##OnOneWorker(const Members& peers)

BOOST_AUTO_TEST_SUITE(Contract)

CONTRACT(SumsHaveAFixedOrder)
{
    for (const size_t count : Counts())
    {
        const OnDeviceOf floats(peers, TermsOf<float>(peers.rank, count));
        const OnDeviceOf doubles(peers, TermsOf<double>(peers.rank, count));
        peers.collectives.StartAllReduce(floats.Bytes().data(), count, ReduceType::Float, ContractWait);
        peers.collectives.StartAllReduce(doubles.Bytes().data(), count, ReduceType::Double, ContractWait);
        peers.collectives.FinishReductions(ContractWait);
        BOOST_TEST((floats.Read() == SumsOf<float>(peers, count)), count << " floats");
        BOOST_TEST((doubles.Read() == SumsOf<double>(peers, count)), count << " doubles");
    }
}

CONTRACT(ASumLargerThanThePiecesOfALink)
{
    constexpr size_t count = 1'100'003;
    const OnDeviceOf data(peers, TermsOf<double>(peers.rank, count));
    peers.collectives.StartAllReduce(data.Bytes().data(), count, ReduceType::Double, ContractWait);
    peers.collectives.FinishReductions(ContractWait);
    BOOST_TEST((data.Read() == SumsOf<double>(peers, count)));
}

CONTRACT(BFloat16IsRoundedOnce)
{
    const auto narrow = [](float value) { return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16); };
    // Above 256, bfloat16 numbers are 2 apart, so each 1 would be lost if the sum were rounded after every term. A tie
    // rounds to even.
    constexpr std::array<size_t, 8> rounded{0, 0, 2, 4, 4, 4, 6, 8}; // What is left of that many ones.
    const size_t onFirstHost = HostsOf(peers).front().size();        // The sum of a host is rounded too.
    const auto expected = static_cast<float>(256 + rounded.at(rounded.at(onFirstHost - 1) + peers.size - onFirstHost));
    const OnDeviceOf data(peers, std::vector(3000, narrow(peers.rank == 0 ? 256 : 1)));
    peers.collectives.StartAllReduce(data.Bytes().data(), 3000, ReduceType::BFloat16, ContractWait);
    peers.collectives.FinishReductions(ContractWait);
    BOOST_TEST((data.Read() == std::vector(3000, narrow(expected))));
}

CONTRACT(AReduceScatterAndAGatherInPlaceMakeASum)
{
    const size_t hosts = HostsOf(peers).size();
    const bool hasTwoLevels = hosts > 1 && hosts < peers.size;
    for (const size_t slice : Counts())
    {
        const OnDeviceOf data(peers, TermsOf<float>(peers.rank, slice * peers.size));
        const size_t before = BytesSentByWorker();
        peers.collectives.StartReduceScatter(data.Bytes().data(), slice * peers.size, ReduceType::Float, ContractWait);
        peers.collectives.AllGather(data.Bytes().subspan(peers.rank * slice * 4, slice * 4), data.Bytes(),
                                    ContractWait);
        // Among more ranks, small slices travel more than once. In two levels, a rank also sends for its host's others.
        if (slice > (peers.size <= 5 ? 40 : 2048) && !hasTwoLevels)
            BOOST_TEST(BytesSentByWorker() - before == 2 * (peers.size - 1) * slice * 4);
        BOOST_TEST((data.Read() == SumsOf<float>(peers, slice * peers.size)), slice);
    }
}

CONTRACT(EveryRankCanBroadcast)
{
    for (size_t root = 0; root < peers.size; ++root)
        for (const size_t count : Counts())
        {
            const OnDeviceOf data(peers, TermsOf<float>(peers.rank, count));
            peers.collectives.Broadcast(data.Bytes(), root, ContractWait);
            BOOST_TEST((data.Read() == TermsOf<float>(root, count)), count << " from " << root);
        }
}

CONTRACT(EachBlockReachesItsRank)
{
    for (const size_t block : Counts())
    {
        std::vector<float> outgoing;
        std::vector<float> expected;
        for (size_t peer = 0; peer < peers.size; ++peer)
        {
            std::ranges::copy(TermsOf<float>(10 * peers.rank + peer, block), std::back_inserter(outgoing));
            std::ranges::copy(TermsOf<float>(10 * peer + peers.rank, block), std::back_inserter(expected));
        }
        const OnDeviceOf sent(peers, outgoing);
        const OnDeviceOf received(peers, outgoing);
        peers.collectives.AllToAll(sent.Bytes(), received.Bytes(), ContractWait);
        BOOST_TEST((received.Read() == expected), block);
    }
}

CONTRACT(TheCommunicatorMeetsThePublicContract)
{
    const Finding finding = VetCommunicator(peers.all, peers.device);
    BOOST_TEST(static_cast<bool>(finding), finding.message);
    BOOST_TEST(finding.message.find("does not implement") == std::string::npos, finding.message);

    std::vector<NDArrayViewPtr> sums{Filled(0, {3})};
    BOOST_TEST(Throws("output 0 must be", [&] { peers.all->Aggregate({Filled(1)}, sums, peers.all->Workers()); }));
    BOOST_TEST(Throws("rank 99", [&] { peers.all->SubGroup({{99, L""}}); }));
}

CONTRACT(SubgroupsTrainApart)
{
    std::unordered_set<DistributedWorkerDescriptor> members = peers.all->Workers();
    std::erase_if(members, [&](const auto& worker) { return worker.m_globalRank % 2 != peers.rank % 2; });
    double expected = 0;
    for (const DistributedWorkerDescriptor& member : members)
        expected += static_cast<double>(member.m_globalRank);
    const DistributedCommunicatorPtr group = peers.all->SubGroup(members);

    // Each group trains a separate model, which starts from the parameters of the group's first member.
    const Parameter weight({1}, static_cast<float>(peers.rank));
    const DistributedLearnerPtr learner =
        CreateDataParallelDistributedLearner(group, SGDLearner({weight}, TrainingParameterPerSampleSchedule(1.0)), 0);
    std::unordered_map<Parameter, NDArrayViewPtr> gradients{{weight, Filled(static_cast<double>(peers.rank), {1})}};
    learner->Update(gradients, 1, false);
    BOOST_TEST(weight.Value()->AsScalar<double>() == static_cast<double>(peers.rank % 2) - expected);
    peers.all->Barrier();
}

// This is the case that jobs on several hosts run. The largest slice is large enough for MPI's own all-gather.
CONTRACT(SumsAreInHostOrder)
{
    const size_t slice = 17000;
    for (const size_t count : {peers.size, 300 * peers.size, slice * peers.size})
    {
        const std::vector<float> expected = SumsOf<float>(peers, count);
        const std::vector<float> terms = TermsOf<float>(peers.rank, count);
        const OnDeviceOf whole(peers, terms);
        const OnDeviceOf sliced(peers, terms);
        const size_t bytes = sliced.Bytes().size() / std::max<size_t>(peers.size, 1);
        peers.collectives.StartAllReduce(whole.Bytes().data(), count, ReduceType::Float, ContractWait);
        peers.collectives.StartReduceScatter(sliced.Bytes().data(), count, ReduceType::Float, ContractWait);
        peers.collectives.AllGather(sliced.Bytes().subspan(peers.rank * bytes, bytes), sliced.Bytes(), ContractWait);
        BOOST_TEST((whole.Read() == expected), count);
        BOOST_TEST((sliced.Read() == expected), count);
    }
}

BOOST_AUTO_TEST_SUITE_END()

// These cases need at least 6 workers that do not share memory.
BOOST_AUTO_TEST_SUITE(ManyRanks)

CONTRACT(MessagesGrowWithTheLogarithm)
{
    const auto rounds = static_cast<size_t>(std::bit_width(peers.size - 1));
    Collectives& ranks = *JoinJob().collectives;
    std::vector<size_t> numbers;
    BOOST_TEST(MessagesOf([&] { ranks.Barrier(ContractWait); }) == rounds);
    BOOST_TEST(MessagesOf([&] { ranks.AllGatherInto(numbers, peers.rank, ContractWait); }) == rounds);
    BOOST_TEST(std::ranges::equal(numbers, std::views::iota(size_t{0}, peers.size)));
    BOOST_TEST(MessagesOf([&] { ranks.Broadcast(std::as_writable_bytes(std::span(numbers)), 3, ContractWait); }) ==
               rounds);

    // A step sums the counts, the loss and one bucket, which takes two passes. Under NCCL only the counts are messages.
    // Batch normalization adds two all-gathers and a sum.
    const bool usesNccl = ranks.OnGpus().route != GpuRoute::ThroughHost;
    const size_t plain = MessagesOf(StepOf(peers, false));
    const size_t normalized = MessagesOf(StepOf(peers, true));
    BOOST_TEST(plain == (usesNccl ? 1 : 4) * rounds);
    BOOST_TEST(normalized > plain);
    BOOST_TEST(normalized <= (usesNccl ? 2 : 8) * rounds);
}

// The collectives of a GPU may notice nothing themselves, so a call on the host follows. This ends the job.
CONTRACT(EveryRankHearsOfAMismatchOnTheDevice)
{
    const OnDeviceOf data(peers, std::vector<float>(100));
    const WaitContext wait{ContractWait.timeout, peers.rank == 5 ? "one call" : "another call"};
    BOOST_TEST(Throws("the ranks are out of step", [&] {
        peers.collectives.StartAllReduce(data.Bytes().data(), 100, ReduceType::Float, wait);
        peers.collectives.FinishReductions(wait);
        peers.all->Barrier();
    }));
}

BOOST_AUTO_TEST_SUITE_END()
