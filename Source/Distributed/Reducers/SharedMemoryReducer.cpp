#include "Distributed/Reducers/SharedMemoryReducer.h"

#include "Backends/Cpu/Parallel.h"
#include "Backends/Cpu/Updates.h"
#include "Collectives/SharedMemory/Region.h"

#include <malloc.h>

#include <algorithm>

namespace lockstep
{
namespace
{
void CopyElements(const UpdateCall& call, Range elements)
{
    const size_t width = DataTypeSize(call.element);
    if (elements.Size() == 0)
        return;
    cpu::ParallelFor(cpu::TaskCount(elements.Size() / 4), elements.Size(), Storage::Alignment,
                     [&](size_t /*task*/, Range part) {
                         const size_t offset = (elements.begin + part.begin) * width;
                         std::copy_n(static_cast<const std::byte*>(call.gradients) + offset, part.Size() * width,
                                     static_cast<std::byte*>(call.weights) + offset);
                     });
}
} // namespace

std::unique_ptr<SharedUpdate> SharedUpdate::TryFor(const ProcessGroup& group, GradientBuckets& gradients,
                                                   size_t stateBlocks)
{
    std::shared_ptr<std::byte> memory =
        ShareRegion(*group.collectives, (group.Size() + stateBlocks) * gradients.Bytes(),
                    group.For("sharing the memory of the gradients"));
    return memory ? std::make_unique<SharedUpdate>(group, gradients, stateBlocks, std::move(memory)) : nullptr;
}

SharedUpdate::SharedUpdate(ProcessGroup group, GradientBuckets& gradients, size_t stateBlocks,
                           std::shared_ptr<std::byte> memory)
    : m_group(std::move(group)), m_memory(std::move(memory))
{
    const size_t bytes = gradients.Bytes();
    const auto partOf = [&](size_t offset, size_t size) {
        const auto part = std::make_shared<std::pair<Storage, std::shared_ptr<std::byte>>>(
            Storage({m_memory.get() + offset}, size), m_memory);
        return std::shared_ptr<Storage>(part, &part->first);
    };
    const std::shared_ptr<Storage> buckets = partOf(m_group.Rank() * bytes, bytes);
    PreferHugePages({buckets->Data(), bytes});
    gradients.MoveTo(buckets);
    malloc_trim(0); // The heap keeps what has been freed so far, and the buckets and the state will not reuse it.

    const size_t count = gradients.Parameters().size();
    m_own.reserve(count);
    m_state.reserve(count);
    m_gradients.reserve(count * m_group.Size());
    const Range slice = PartOf(bytes, m_group.Rank(), m_group.Size(), Storage::Alignment);
    for (size_t i = 0; i < count; ++i)
    {
        const Parameter& parameter = gradients.Parameters()[i];
        const size_t width = DataTypeSize(parameter.GetDataType());
        const size_t size = parameter.Shape().TotalSize() * width;
        const auto offset = static_cast<size_t>(gradients.GradientMemory(i) - buckets->Data());
        const auto within = [&](size_t place) { return std::clamp(place, offset, offset + size) - offset; };
        const Range own{within(slice.begin), within(slice.end)};
        m_own.push_back({own.begin / width, own.end / width});
        m_bytesSentInStep += size - own.Size() + (m_group.Size() - 1) * own.Size();

        m_state.push_back(partOf(m_group.Size() * bytes + stateBlocks * offset, stateBlocks * size));
        for (size_t block = 0; block < stateBlocks; ++block)
            PreferHugePages({m_state.back()->Data() + block * size + own.begin, own.Size()});
        for (size_t rank = 0; rank < m_group.Size(); ++rank)
            m_gradients.push_back(m_memory.get() + rank * bytes + offset);
    }
}

void SharedUpdate::UpdateOwnSlice(std::span<const UpdateCall> calls)
{
    m_finding = {};
    for (size_t i = 0; i < calls.size(); ++i)
    {
        if (m_own[i].Size() == 0)
            continue;
        const std::span ofRank = std::span(m_gradients).subspan(i * m_group.Size(), m_group.Size());
        if (const std::optional<size_t> rank = cpu::SumAndUpdate(calls[i], m_own[i], {ofRank, m_group.Rank()}))
            m_finding = std::min(m_finding, Finding{*rank, i});
    }
    m_group.collectives->CountSent(m_bytesSentInStep);
}

void SharedUpdate::CollectWeights(std::span<const UpdateCall> calls, NonFiniteCheck& watch, const WaitContext& wait)
{
    m_group.collectives->AllGatherInto(m_findings, m_finding, wait);
    for (size_t i = 0; i < calls.size(); ++i)
    {
        CopyElements(calls[i], {0, m_own[i].begin});
        CopyElements(calls[i], {m_own[i].end, calls[i].count});
    }

    const Finding first = std::ranges::min(m_findings);
    if (first.rank == m_group.Rank())
        watch.Mark(first.parameter, wait.step);
    if (first.rank < m_group.Size())
        watch.Report(m_group.In(wait.step));
}
} // namespace lockstep
