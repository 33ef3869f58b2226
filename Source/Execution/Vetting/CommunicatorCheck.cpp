// The contract of a DistributedCommunicator, which the library's own must meet as well.
#include "Base/Errors.h"
#include "Execution/Vetting/Findings.h"

#include <fmt/ranges.h>

#include <array>
#include <chrono>
#include <thread>

namespace lockstep::vetting
{
namespace
{
using Views = std::vector<NDArrayViewPtr>;

// A rank goes on after a wrong result, because the other ranks may not have seen it, and would wait in the next call.
class CommunicatorCheck
{
public:
    CommunicatorCheck(CNTK::DistributedCommunicator& communicator, const DeviceDescriptor& device)
        : m_all(communicator), m_device(device), m_workers(communicator.Workers().begin(), communicator.Workers().end())
    {
        std::ranges::sort(m_workers, {}, &CNTK::DistributedWorkerDescriptor::m_globalRank);
        m_rank = static_cast<size_t>(std::ranges::find(m_workers, m_all.CurrentWorker()) - m_workers.begin());
    }

    Finding Run()
    {
        if (m_rank == Size() || std::ranges::adjacent_find(
                                    m_workers, {}, &CNTK::DistributedWorkerDescriptor::m_globalRank) != m_workers.end())
            return Found(Verdict::Failed, "Workers must list each rank once, including CurrentWorker");
        Try("AggregateInPlace", &CommunicatorCheck::Sums, true);
        Try("Barrier", &CommunicatorCheck::Waits, true);
        Try("Aggregate", &CommunicatorCheck::SumsIntoOutputs);
        Try("AllReduceSparseBlockColumn", &CommunicatorCheck::SumsSparseViews);
        Try("Concatenate of views", &CommunicatorCheck::JoinsViews);
        Try("Concatenate of values", &CommunicatorCheck::JoinsMinibatches);
        Try("Gather", &CommunicatorCheck::Gathers);
        Try("SubGroup", &CommunicatorCheck::MakesSubgroups);
        if (!m_failure.empty())
            return {Verdict::Failed, m_failure};
        return Found(Verdict::Passed, "it meets the contract on {} worker{}{}", Size(), Size() == 1 ? "" : "s",
                     m_missing.empty() ? "" : fmt::format("; it does not implement {}", fmt::join(m_missing, ", ")));
    }

private:
    size_t Size() const { return m_workers.size(); }

    void Try(const char* function, void (CommunicatorCheck::*clause)(), bool isRequired = false)
    {
        m_function = function;
        m_advice = isRequired ? "" : ". If your program does not need it, remove the override";
        try
        {
            (this->*clause)();
        }
        catch (const std::exception& error)
        {
            if (!isRequired && typeid(error) == typeid(std::logic_error))
                return m_missing.push_back(function);
            Expect(false, fmt::format("not throw, but says: {}", error.what()));
        }
    }

    void Expect(bool holds, std::string_view duty)
    {
        if (!holds && m_failure.empty())
            m_failure = fmt::format("on rank {} of {}, {} must {}{}", m_rank, Size(), m_function, duty, m_advice);
    }

    static bool Holds(const Views& views, size_t index, const Numbers& expected)
    {
        return index < views.size() && views[index] && ElementsOf(*views[index]) == expected;
    }

    NDArrayViewPtr View(const Numbers& numbers, DataType type = DataType::Float) const
    {
        return TensorOf(numbers, type, {numbers.size()}, m_device);
    }

    // These whole numbers have exact sums in any order. In double, they have more digits than a float holds.
    static Numbers Terms(size_t rank, size_t count, DataType type = DataType::Float)
    {
        Numbers terms(count);
        for (size_t i = 0; i < count; ++i)
            terms[i] =
                static_cast<double>((i * 37 + rank * 101) % 1009) - 300 + (type == DataType::Double ? 0x1p32 : 0);
        return terms;
    }

    Numbers SumOfTerms(size_t count, DataType type = DataType::Float) const
    {
        Numbers sums(count);
        for (size_t rank = 0; rank < Size(); ++rank)
            std::ranges::transform(sums, Terms(rank, count, type), sums.begin(), std::plus());
        return sums;
    }

    // Returns each rank's number.
    Numbers Exchanged(double own)
    {
        Numbers numbers(Size());
        numbers[m_rank] = own;
        const NDArrayViewPtr view = View(numbers, DataType::Double);
        m_all.AggregateInPlace({view}, m_all.Workers());
        return ElementsOf(*view);
    }

    void Sums()
    {
        constexpr std::array types{DataType::Float, DataType::Double, DataType::Float};
        for (const size_t count : std::array<size_t, 4>{1, 41, 1025, 70001})
        {
            Views views;
            for (const DataType type : types)
                views.push_back(View(Terms(m_rank, count + views.size(), type), type));
            m_all.AggregateInPlace(views, m_all.Workers());
            for (size_t i = 0; i < views.size(); ++i)
                Expect(Holds(views, i, SumOfTerms(count + i, types.at(i))),
                       fmt::format("replace every view with its sum over all ranks, but view {} of {}, with {} {}s, "
                                   "holds something else",
                                   i, views.size(), count + i, DataTypeName(types.at(i))));
        }

        Numbers fractions = Terms(m_rank, 1025);
        std::ranges::for_each(fractions, [](double& term) { term /= 7; });
        const NDArrayViewPtr rounded = View(fractions);
        m_all.AggregateInPlace({rounded}, m_all.Workers());
        const Numbers sums = ElementsOf(*rounded);
        const uint64_t digest = MixBytes(0, {reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(double)});
        const Numbers digests = Exchanged(static_cast<double>(digest >> 12));
        Expect(std::ranges::count(digests, digests[m_rank]) == std::ssize(digests),
               "give all ranks the same bits, or their models drift apart: add the terms in one order on every rank");
    }

    // The last rank comes late. Only the ranks of its host compare times, since other clocks may be off.
    void Waits()
    {
        const auto now = [] {
            return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
        };
        if (m_rank != 0 && m_rank + 1 == Size())
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
        const double arrival = now();
        m_all.Barrier();
        const double departure = now();
        const double lastArrival = Exchanged(arrival).back();
        Expect(m_workers[m_rank].m_hostId != m_workers.back().m_hostId || departure > lastArrival - 0.03,
               "wait until every rank has called it");
    }

    // Each rank has its 1 in a row of its own.
    NDArrayViewPtr OneHot() const
    {
        return CNTK::Value::CreateBatch<float>(Size() + 1, std::vector{m_rank}, m_device)->Data()->DeepClone(false);
    }

    Numbers SumOfOneHots() const
    {
        Numbers sum(Size(), 1);
        sum.push_back(0);
        return sum;
    }

    void SumsIntoOutputs()
    {
        const Views inputs{View(Terms(m_rank, 2)), OneHot()};
        const Views given{View({-1, -1}), nullptr};
        Views sums = given;
        m_all.Aggregate(inputs, sums, m_all.Workers());
        Expect(Holds(given, 0, SumOfTerms(2)), "write the sums into the outputs that it is given");
        Expect(Holds(sums, 1, SumOfOneHots()), "sum a sparse view, and allocate an output that is null");
        Expect(Holds(inputs, 0, Terms(m_rank, 2)), "leave its inputs as they are");
    }

    void SumsSparseViews()
    {
        Views views{View(Terms(m_rank, 2)), OneHot()};
        m_all.AllReduceSparseBlockColumn(views);
        Expect(Holds(views, 0, SumOfTerms(2)) && Holds(views, 1, SumOfOneHots()) && views[1]->IsSparse(),
               "replace dense and sparse views with their sums, in the same format");
    }

    void JoinsViews()
    {
        Views joined;
        m_all.Concatenate({View(Terms(m_rank, 3))}, joined, m_all.Workers());
        Numbers expected;
        for (size_t rank = 0; rank < Size(); ++rank)
            std::ranges::copy(Terms(rank, 3), std::back_inserter(expected));
        Expect(Holds(joined, 0, expected), "give the elements of all ranks, in rank order");
    }

    // Rank r has r samples, and one sequence of r + 1 steps. The sequence of rank 1 continues an earlier one.
    void JoinsMinibatches()
    {
        const auto own = static_cast<float>(m_rank);
        const std::vector<CNTK::ValuePtr> values{
            m_rank == 0 ? nullptr : CNTK::Value::CreateBatch({2}, std::vector(2 * m_rank, own), m_device),
            CNTK::Value::CreateSequence({1}, std::vector(m_rank + 1, own), m_rank != 1, m_device)};
        std::vector<CNTK::ValuePtr> joined;
        m_all.Concatenate(values, joined, m_all.Workers());
        if (joined.size() != values.size() || !joined[1])
            return Expect(false, "give an output for each value");

        Numbers samples;
        std::vector<std::vector<float>> expected;
        for (size_t rank = 0; rank < Size(); ++rank)
        {
            samples.insert(samples.end(), 2 * rank, static_cast<double>(rank));
            expected.emplace_back(rank + 1, static_cast<float>(rank));
        }
        std::vector<std::vector<float>> sequences;
        joined[1]->CopyVariableValueTo(CNTK::InputVariable({1}, DataType::Float), sequences);
        Expect((joined[0] ? ElementsOf(*joined[0]->Data()) : Numbers()) == samples && sequences == expected,
               "give the samples and sequences of all ranks, in rank order");
        Expect(Size() == 1 || (joined[1]->Mask() && joined[1]->Mask()->DataBuffer()[Size()] == CNTK::MaskKind::Valid),
               "keep the mark of a sequence that continues an earlier one");
    }

    void Gathers()
    {
        const auto dictionaryOf = [](size_t rank) {
            Dictionary dictionary;
            dictionary[L"text"] = std::wstring(100 * rank, L'x');
            return dictionary;
        };
        std::vector<CNTK::DictionaryPtr> gathered;
        m_all.Gather(dictionaryOf(m_rank), gathered, m_all.Workers());
        for (size_t rank = 0; rank < Size(); ++rank)
            Expect(gathered.size() == Size() && gathered[rank] && *gathered[rank] == dictionaryOf(rank),
                   "give the dictionaries of all ranks, in rank order");
    }

    // The odd ranks make more calls than the even ones, which works only if the two groups are independent.
    void MakesSubgroups()
    {
        std::array<std::unordered_set<CNTK::DistributedWorkerDescriptor>, 2> parities;
        double expected = 0;
        for (size_t rank = 0; rank < Size(); ++rank)
        {
            parities.at(rank % 2).insert(m_workers[rank]);
            expected += rank % 2 == m_rank % 2 ? static_cast<double>(rank + 1) : 0;
        }
        CNTK::DistributedCommunicatorPtr group;
        for (size_t parity = 0; parity < std::min<size_t>(2, Size()); ++parity)
        {
            const CNTK::DistributedCommunicatorPtr made = m_all.SubGroup(parities.at(parity));
            Expect((made != nullptr) == (parity == m_rank % 2),
                   "give its members a communicator, and other ranks null");
            group = parity == m_rank % 2 ? made : group;
        }
        for (size_t round = 0; group && round <= m_rank % 2; ++round)
        {
            const Views views{View(Numbers(100, static_cast<double>(m_rank + 1)))};
            group->AggregateInPlace(views, group->Workers());
            Expect(group->CurrentWorker() == m_all.CurrentWorker() && Holds(views, 0, Numbers(100, expected)),
                   "keep the global ranks, and sum over its members only");
        }
    }

    CNTK::DistributedCommunicator& m_all;
    DeviceDescriptor m_device;
    std::vector<CNTK::DistributedWorkerDescriptor> m_workers; // In rank order.
    size_t m_rank = 0;                                        // An index into m_workers.
    const char* m_function = "";
    const char* m_advice = "";
    std::string m_failure;
    std::vector<const char*> m_missing;
};
} // namespace
} // namespace lockstep::vetting

CNTK::Finding CNTK::VetCommunicator(const DistributedCommunicatorPtr& communicator, const DeviceDescriptor& device)
{
    using namespace lockstep::vetting;
    if (!communicator)
        lockstep::ThrowInvalidArgument("VetCommunicator: the communicator is null");
    return Guarded([&] { return CommunicatorCheck(*communicator, device).Run(); });
}
