// The minibatch source over parsed chunks. Its whole state is a position and, with truncation, the open sequences.
#pragma once

#include "Readers/Prefetcher.h"
#include "Readers/Slots.h"
#include "Readers/StoragePool.h"

namespace lockstep
{
class ChunkSource final : public CNTK::MinibatchSource
{
public:
    /// The id of a stream is its index in the corpus.
    ChunkSource(std::vector<CNTK::StreamInformation> streams, Corpus corpus, const CNTK::MinibatchSourceConfig& config);

    const std::unordered_set<CNTK::StreamInformation>& StreamInfos() override { return m_streamSet; }
    bool IsInfinite() override { return m_timeline.IsEndless(); }
    CNTK::Dictionary GetCheckpointState() const override;
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;

    const std::unordered_map<CNTK::StreamInformation, CNTK::MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSequences, size_t minibatchSizeInSamples, size_t numberOfWorkers, size_t workerRank,
        const CNTK::DeviceDescriptor& device) override;

private:
    using Minibatch = std::unordered_map<CNTK::StreamInformation, CNTK::MinibatchData>;

    struct State
    {
        Cursor cursor;
        Slots slots;

        bool operator==(const State&) const = default;
    };

    using Job = std::pair<State, ShareRequest>;

    bool IsEnd(const State& state) const { return m_timeline.LeftAfter(state.cursor) == 0 && state.slots.IsEmpty(); }

    /// The minibatch, and the state after it.
    std::pair<Minibatch, State> Assemble(State state, const ShareRequest& request);

    std::vector<CNTK::StreamInformation> m_streams;
    std::unordered_set<CNTK::StreamInformation> m_streamSet;
    Corpus m_corpus;
    Timeline m_timeline;
    size_t m_truncationLength;
    State m_state;
    std::vector<StoragePool> m_pools;
    Minibatch m_current;
    Prefetcher<Job, std::pair<Minibatch, State>> m_prefetcher;
};
} // namespace lockstep
