#include "Distributed/Communicators/GroupOfCommunicator.h"

#include "Base/Errors.h"
#include "Runtime/Execution.h"

#include <algorithm>

namespace lockstep
{
namespace
{
class CustomCollectives final : public Collectives
{
public:
    explicit CustomCollectives(CNTK::DistributedCommunicatorPtr communicator)
        : Collectives(RankIn(*communicator), communicator->Workers().size()), m_communicator(std::move(communicator))
    {
    }

    void StartReduction(const Reduction& sum) override
    {
        const size_t count = sum.bytes / SizeOf(sum.type);
        if (sum.type == ReduceType::Float)
            return Sum(reinterpret_cast<float*>(sum.data), count);
        if (sum.type == ReduceType::Double)
            return Sum(reinterpret_cast<double*>(sum.data), count);
        auto* compressed = reinterpret_cast<uint16_t*>(sum.data);
        std::vector<float> numbers(count);
        const GradientKernels& kernels = BackendFor(DeviceDescriptor::CPUDevice()).Gradients();
        kernels.Expand(DataType::Float, count, compressed, numbers.data());
        Sum(numbers.data(), count);
        kernels.Compress(DataType::Float, count, numbers.data(), compressed);
    }

    void FinishReductions(const WaitContext& /*wait*/) override {}
    void Barrier(const WaitContext& /*wait*/) override { m_communicator->Barrier(); }

    void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& /*wait*/) override
    {
        Merge(Rank() == root ? data : std::span<std::byte>(), 0, data);
    }

    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& /*wait*/) override
    {
        Merge(own, Rank() * own.size(), all);
    }

    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait) override
    {
        std::vector<std::byte> all(outgoing.size() * Size());
        AllGather(outgoing, all, wait);
        const size_t block = outgoing.size() / Size();
        for (size_t rank = 0; rank < Size(); ++rank)
            std::copy_n(all.data() + (rank * Size() + Rank()) * block, block, incoming.data() + rank * block);
    }

private:
    template <typename T>
    void Sum(T* numbers, size_t count)
    {
        if (count != 0)
            m_communicator->AggregateInPlace(
                {std::make_shared<NDArrayView>(NDShape{count}, numbers, count, DeviceDescriptor::CPUDevice())},
                m_communicator->Workers());
    }

    // Each byte comes from one rank and is 0 on the others, so a sum of whole numbers carries it exactly. The bytes
    // include lengths and offsets, so a known number goes with them, which an average or a sum in float would change.
    void Merge(std::span<const std::byte> own, size_t offset, std::span<std::byte> all)
    {
        std::vector<uint32_t> words(all.size() / sizeof(uint32_t) + 1);
        const std::span bytes = std::as_writable_bytes(std::span(words));
        std::ranges::copy(own, bytes.subspan(offset).begin());
        std::vector<double> numbers(words.begin(), words.end());
        constexpr double known = 0x1p31 + 1;
        numbers.push_back(known);
        Sum(numbers.data(), numbers.size());
        if (const double expected = known * static_cast<double>(Size()); numbers.back() != expected)
            ThrowLogicError("the communicator's AggregateInPlace must sum doubles exactly, and neither average nor "
                            "round them, but it gives {} where the sum over {} ranks is {}. `lockstep commit` tests a "
                            "communicator",
                            numbers.back(), Size(), expected);
        numbers.pop_back();
        std::ranges::transform(numbers, words.begin(), [](double number) { return static_cast<uint32_t>(number); });
        std::ranges::copy(bytes.first(all.size()), all.begin());
    }

    CNTK::DistributedCommunicatorPtr m_communicator;
};
} // namespace

size_t RankIn(const CNTK::DistributedCommunicator& communicator)
{
    return static_cast<size_t>(std::ranges::count_if(communicator.Workers(), [&](const auto& worker) {
        return worker.m_globalRank < communicator.CurrentWorker().m_globalRank;
    }));
}

ProcessGroup ProcessGroupOf(const CNTK::DistributedCommunicatorPtr& communicator)
{
    if (!communicator)
        return {};
    if (const auto* library = dynamic_cast<const LibraryCommunicator*>(communicator.get()))
        return library->Group();
    return {std::make_shared<CustomCollectives>(communicator), DefaultTimeout()};
}
} // namespace lockstep
