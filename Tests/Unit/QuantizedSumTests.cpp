// Tests of the quantized all-reduce that the conformance probes cannot make: how much data is sent, that the residues
// lose nothing, and invalid calls.
#include "Support.h"

using namespace support;
using Views = std::vector<NDArrayViewPtr>;

BOOST_AUTO_TEST_SUITE(QuantizedSumTests)

BOOST_AUTO_TEST_CASE(OnlyThePackedBitsTravel)
{
    for (const size_t bits : {1, 2, 4, 8, 16, 32})
        RunWorkers(2, [&] {
            const auto all = QuantizedMPICommunicator(true, true, bits);
            Views values{ViewOf(DataType::Float, {1024, 4}, RandomNumbers(4096, WorkerRank()))};
            Views residues;
            Views stripeResidues;
            const size_t before = BytesSentByWorker();
            all->QuantizedAggregateInPlace(values, residues, stripeResidues, all->Workers());
            BOOST_TEST(BytesSentByWorker() - before == 4 * (1024 * bits / 8 + 2 * sizeof(float)));
        });
}

BOOST_AUTO_TEST_CASE(WhatIsNotInTheSumsIsInTheResidues)
{
    const auto total = [](const NDArrayViewPtr& view) {
        const Numbers numbers = view ? NumbersOf(view) : Numbers();
        double sum = 0;
        for (size_t i = 0; i < numbers.size(); ++i)
            sum += numbers[i] * static_cast<double>(1 + i % 11); // Each row gets a different weight.
        return sum;
    };
    for (const size_t bits : {1, 2, 4, 8, 16, 32, 64})
    {
        double balance = 0;
        RunWorkers(3, [&] {
            const auto all = QuantizedMPICommunicator(true, true, bits);
            Views residues;
            Views stripeResidues;
            for (size_t round = 0; round < 3; ++round)
            {
                const Views values{ViewOf(DataType::Double, {11, 2}, RandomNumbers(22, 3 * WorkerRank() + round))};
                Views sums;
                all->QuantizedAggregate(values, residues, stripeResidues, sums, residues, stripeResidues,
                                        all->Workers());
                balance += total(values[0]) - total(sums[0]) / 3;
            }
            balance -= total(residues[0]) + total(stripeResidues[0]);
            BOOST_TEST(std::abs(NumbersOf(residues[0])[0]) <= std::ldexp(8, -static_cast<int>(bits)));
        });
        BOOST_TEST(std::abs(balance) < 1e-11);
    }
}

BOOST_AUTO_TEST_CASE(OneBitOfALongColumnIsTheMeanOfItsSide)
{
    constexpr size_t rows = 203;
    const auto rounded = [](Numbers column) {
        std::array<double, 2> sums{};
        std::array<double, 2> counts{};
        for (const double x : column)
        {
            sums[x >= 0] += x;
            ++counts[x >= 0];
        }
        for (double& x : column)
            x = sums[x >= 0] / counts[x >= 0];
        return column;
    };
    Numbers sum = rounded(RandomNumbers(rows, 0));
    std::ranges::transform(sum, rounded(RandomNumbers(rows, 1)), sum.begin(), std::plus());
    for (const DataType type : {DataType::Float, DataType::Double})
        RunWorkers(2, [&] {
            const auto all = QuantizedMPICommunicator(true, true, 1);
            const Numbers own = RandomNumbers(rows, WorkerRank());
            Views values{ViewOf(type, {rows}, own)};
            Views residues;
            Views stripeResidues;
            all->QuantizedAggregateInPlace(values, residues, stripeResidues, all->Workers());
            BOOST_TEST(RelativeError(NumbersOf(values[0]), rounded(sum)) < 1e-5);
            Numbers lost = rounded(own);
            std::ranges::transform(own, lost, lost.begin(), std::minus());
            BOOST_TEST(RelativeError(NumbersOf(residues[0]), lost) < 1e-5);
        });
}

BOOST_AUTO_TEST_CASE(BadCallsAreRefused)
{
    RunWorkers(2, [] {
        const auto sum = [](size_t bits, Views values, Views residues) {
            const auto all = QuantizedMPICommunicator(true, true, bits);
            Views stripeResidues;
            all->QuantizedAggregateInPlace(values, residues, stripeResidues, all->Workers());
        };
        const NDArrayViewPtr view = ViewOf(DataType::Float, {2, 2}, Numbers(4));
        BOOST_TEST(Throws("must be 1, 2, 4", [&] { sum(3, {view}, {}); }));
        BOOST_TEST(Throws("has only 32", [&] { sum(64, {view}, {}); }));
        BOOST_TEST(Throws("must be a dense view", [&] { sum(1, {nullptr}, {}); }));
        BOOST_TEST(Throws("1 values, but 2 residues", [&] { sum(1, {view}, {view, view}); }));
        BOOST_TEST(Throws("is not a residue", [&] { sum(1, {view}, {ViewOf(DataType::Float, {3}, Numbers(3))}); }));
    });
}

BOOST_AUTO_TEST_SUITE_END()
