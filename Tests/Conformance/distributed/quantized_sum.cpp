// ranks each: 2 3
// The quantized sum. A tensor is seen as a matrix whose columns run along its first axis, and each column is quantized
// on its own, twice: once by every rank, and once more, after summing, by the rank that owns the column's stripe.
// What either rounding loses is kept in a residue and added in the next round.
#include "distributed/agree.h"

using namespace probe;

using Views = std::vector<NDArrayViewPtr>;

static Views Local(const std::vector<NDShape>& shapes, size_t round)
{
    Views views;
    for (const NDShape& shape : shapes)
        views.push_back(View(shape, Data("tensor" + Text(views.size()) + "round" + Text(round) + "rank" + Text(rank),
                                         shape.TotalSize())));
    return views;
}

static void Rounds(const std::string& name, bool zeroThreshold, bool quantizeOwnStripe, size_t bits,
                   const std::vector<NDShape>& shapes, size_t rounds = 3)
{
    Case(name, [&] {
        const QuantizedDistributedCommunicatorPtr all =
            QuantizedMPICommunicator(zeroThreshold, quantizeOwnStripe, bits);
        Views views, residues, stripeResidues;
        for (size_t round = 0; round < rounds; ++round)
        {
            views = Local(shapes, round);
            all->QuantizedAggregateInPlace(views, residues, stripeResidues, all->Workers());
            Print("round" + Text(round), views);
        }
        Print("ranks_agree", RanksAgree(Read(views[0])));
    });
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    JoinRanks();

    Rounds("one_bit", true, true, 1, {{5, 4}});
    Rounds("one_bit_f64", true, true, 1, {{5, 4}});
    Rounds("one_bit_around_the_mean", false, true, 1, {{5, 4}});
    Rounds("one_bit_own_stripe_exact", true, false, 1, {{5, 4}});
    for (size_t bits : {2, 4, 8})
        Rounds("bits_" + Text(bits), true, true, bits, {{5, 3}});
    Rounds("bits_4_own_stripe_exact_f64", true, false, 4, {{5, 3}});
    Rounds("bits_32_is_exact", true, true, 32, {{3, 3}}, 2);
    Rounds("fewer_columns_than_ranks", true, true, 1, {{6}, {4, 2}}, 2);
    Rounds("one_row", true, true, 1, {{1, 4}, {1}}, 2);
    Rounds("three_axes", true, true, 1, {{3, 2, 2}}, 2);
    Rounds("longer_than_a_word", true, true, 1, {{37}}, 2);

    Case("residues", [] {
        const QuantizedDistributedCommunicatorPtr all = QuantizedMPICommunicator(true, true, 1);
        Views residues, stripeResidues;
        for (size_t round = 0; round < 2; ++round)
        {
            Views views = Local({{4, 5}}, round);
            all->QuantizedAggregateInPlace(views, residues, stripeResidues, all->Workers());
            Print("own" + Text(round), residues);
            Print("stripe" + Text(round), stripeResidues);
        }
        Print("stripe_columns", FromEveryRank({double(stripeResidues[0]->Shape()[1])}));
    });
    for (size_t bits : {1, 2})
        Case("plain_columns_bits_" + Text(bits), [&] { // zeros, one sign only, a constant
            const QuantizedDistributedCommunicatorPtr all = QuantizedMPICommunicator(true, true, bits);
            const double r = rank;
            Views views{View({3, 4}, {0, 0, 0, 1 + r, 2, 6, -1, -4 - r, -2, 0.5, 0.5, 0.5})}, residues, stripeResidues;
            all->QuantizedAggregateInPlace(views, residues, stripeResidues, all->Workers());
            Print("value", views);
        });
    Case("into_given_views", [] {
        const QuantizedDistributedCommunicatorPtr all = QuantizedMPICommunicator(true, true, 1);
        Views sums{View({4, 3}, Numbers(12))}, residues, stripeResidues;
        for (size_t round = 0; round < 2; ++round)
        {
            const Views oldResidues = residues, oldStripeResidues = stripeResidues;
            all->QuantizedAggregate(Local({{4, 3}}, round), oldResidues, oldStripeResidues, sums, residues,
                                    stripeResidues, all->Workers());
            Print("round" + Text(round), sums);
        }
    });
    Case("other_operations_are_exact", [] {
        const QuantizedDistributedCommunicatorPtr all = QuantizedMPICommunicator(true, true, 1);
        Views views = Local({{4}}, 0), joined;
        all->Concatenate(views, joined, all->Workers());
        all->Barrier();
        all->AggregateInPlace(views, all->Workers());
        Print("workers", all->Workers().size(), all->CurrentWorker().m_globalRank);
        Print("joined", joined);
        Print("sum", views);
    });

    DistributedCommunicator::Finalize();
}
