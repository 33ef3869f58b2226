// The shared-memory transport, with threads for ranks, and the division of cores.
#include "Base/Cores.h"
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"
#include "Support.h"
#include "Tensor/Storage.h"

#include <thread>

using namespace lockstep;
using namespace support;

namespace
{
constexpr Patience Patient{Seconds(60), "a test"};

// For each rank, what `body` returned or the message that it threw.
std::vector<std::string> RunRanks(size_t size, const std::function<bool(Collectives&)>& body)
{
    const std::shared_ptr<Storage> memory = Storage::Zeros(SharedMemoryCollectives::BytesFor(size));
    std::vector<std::string> outcomes(size);
    std::vector<std::jthread> threads;
    threads.reserve(size);
    for (size_t rank = 0; rank < size; ++rank)
        threads.emplace_back([&, rank] {
            try
            {
                SharedMemoryCollectives collectives(rank, size, {memory, memory->Data()});
                outcomes[rank] = body(collectives) ? "right" : "wrong";
            }
            catch (const std::runtime_error& error)
            {
                outcomes[rank] = error.what();
            }
        });
    threads.clear();
    return outcomes;
}

bool SumsInRankOrder(Collectives& ranks, size_t count)
{
    const auto termsOf = [&](size_t rank) {
        const Numbers numbers = RandomNumbers(count, rank);
        std::vector<float> terms(count);
        std::ranges::transform(numbers, terms.begin(), [](double x) { return static_cast<float>(x / 3); });
        return terms;
    };
    std::vector<float> expected(count);
    for (size_t rank = 0; rank < ranks.Size(); ++rank)
        std::ranges::transform(expected, termsOf(rank), expected.begin(), std::plus());
    std::vector<float> sums = termsOf(ranks.Rank());
    double one = 1;
    ranks.StartAllReduce(sums.data(), count, DataType::Float, Patient);
    ranks.StartAllReduce(&one, 1, DataType::Double, Patient);
    ranks.FinishAllReduces(Patient);
    return sums == expected && one == static_cast<double>(ranks.Size());
}
} // namespace

BOOST_AUTO_TEST_SUITE(CollectivesTests)

BOOST_AUTO_TEST_CASE(SumsHaveTheSameBitsOnEveryRank)
{
    for (const size_t size : {1, 2, 3, 5})
        for (const size_t count : {0, 1, 1024, 1025, 65536, 65537, 150001})
            BOOST_TEST((RunRanks(size, [&](Collectives& ranks) { return SumsInRankOrder(ranks, count); }) ==
                        std::vector<std::string>(size, "right")),
                       size << " ranks, " << count << " elements");
}

BOOST_AUTO_TEST_CASE(BroadcastsAndGathersSpanSeveralRounds)
{
    constexpr size_t count = 70000;
    const auto body = [](Collectives& ranks) {
        Numbers own = RandomNumbers(count, ranks.Rank());
        Numbers all(3 * count);
        ranks.AllGather(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(all)), Patient);
        ranks.Broadcast(std::as_writable_bytes(std::span(own)), 1, Patient);
        return own == RandomNumbers(count, 1) &&
               std::ranges::equal(std::span(all).last(count), RandomNumbers(count, 2));
    };
    BOOST_TEST((RunRanks(3, body) == std::vector<std::string>(3, "right")));
}

BOOST_AUTO_TEST_CASE(ATimeoutNamesTheLateRanks)
{
    const auto outcomes = RunRanks(3, [](Collectives& ranks) {
        if (ranks.Rank() == 1)
            ranks.Barrier({Seconds(0.05), "a test"});
        return true;
    });
    BOOST_TEST(outcomes[1] == "timed out after 0.05 s in a test, waiting for rank 0, 2");
}

BOOST_AUTO_TEST_CASE(DifferentCallsAreAnError)
{
    const auto outcomes = RunRanks(2, [](Collectives& ranks) {
        if (ranks.Rank() == 0)
            return SumsInRankOrder(ranks, 3);
        ranks.Barrier(Patient);
        return true;
    });
    BOOST_TEST(outcomes[0] == "the ranks are out of step in a test: rank 0 is in a sum of floats (12 bytes), but rank "
                              "1 is in a barrier (0 bytes)");
    BOOST_TEST(outcomes[1].starts_with("the ranks are out of step"));
}

BOOST_AUTO_TEST_CASE(RanksThatShareCoresDivideThem)
{
    const auto threads = [](std::vector<CoreSet> ranks) { return FairThreadCount(ranks.front(), ranks); };
    BOOST_TEST(threads({0x0F, 0xF0}) == 4U);
    BOOST_TEST(threads({0xFF, 0xFF}) == 4U);
    BOOST_TEST(threads({0x3F, 0x3F, 0x3F}) == 2U);
    BOOST_TEST(threads({0x0F, 0x03}) == 3U);
    BOOST_TEST(threads({0x03, 0x03, 0x03}) == 1U);
}

BOOST_AUTO_TEST_SUITE_END()
