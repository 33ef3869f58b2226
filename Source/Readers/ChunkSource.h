// The built-in minibatch source, which reads any DataFile. Its whole state is a position in the sample order and, with
// truncation, the sequences that are still open.
#pragma once

#include "Readers/Decoder.h"
#include "Readers/Prefetcher.h"
#include "Readers/SiteData.h"
#include "Readers/Slots.h"
#include "Readers/StoragePool.h"

#include <set>

namespace lockstep
{
class ChunkSource final : public CNTK::MinibatchSource
{
public:
    /// The id of a stream is its index in the file.
    ChunkSource(std::unique_ptr<DataFile> file, const CNTK::MinibatchSourceConfig& config);

    /// Chooses the share that the overloads of GetNextMinibatch without a worker count and a rank return.
    void SetDefaultShare(size_t workers, size_t rank)
    {
        m_defaultWorkers = workers;
        m_defaultRank = rank;
    }

    /// In a job across sites, this finds out whether the ranks have different files, and from then on reads them as
    /// one. It returns whether they have. All ranks must make the first call together, as their first shares do.
    bool CompareWithSites();

    bool IsTruncated() const { return m_truncationLength != 0; }

    const std::unordered_set<CNTK::StreamInformation>& StreamInfos() override { return m_streams; }
    bool IsInfinite() override { return m_timeline.IsEndless(); }
    CNTK::Dictionary GetCheckpointState() const override;
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;
    size_t SweepSize() const override { return m_sites ? m_sites->SweepSize() : m_timeline.SamplesPerSweep(); }
    size_t Position() const override { return PositionOf(m_state); }
    void Seek(size_t position) override;
    void SkipSequences(size_t count) override;

    const std::unordered_map<CNTK::StreamInformation, CNTK::MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSequences, size_t minibatchSizeInSamples, size_t numberOfWorkers, size_t workerRank,
        const CNTK::DeviceDescriptor& device) override;

private:
    using Minibatch = std::unordered_map<CNTK::StreamInformation, CNTK::MinibatchData>;

    struct State
    {
        Cursor cursor;
        Slots slots;
        size_t place = 0; // In the order of m_sites, if there is one.

        bool operator==(const State&) const = default;
    };

    // Everything that the next minibatch depends on. A prefetched minibatch is used only if this matches.
    struct BatchRequest
    {
        State state;
        ShareRequest request;
        size_t threads = 1;
        CNTK::DeviceDescriptor device;

        bool operator==(const BatchRequest&) const = default;
    };

    struct BatchResult
    {
        Minibatch minibatch;
        State next;
        std::vector<std::string> faults;
    };

    bool IsEnd(const State& state) const;
    size_t PositionOf(const State& state) const;

    const CNTK::StreamInformation* IndexedStream(const std::wstring& streamName) const override;
    const Minibatch& GetDefaultShare(size_t minibatchSizeInSequences, size_t minibatchSizeInSamples,
                                     const CNTK::DeviceDescriptor& device) override;

    /// A size of 0 in `request` means no limit.
    const Minibatch& Next(ShareRequest request, const CNTK::DeviceDescriptor& device);
    void RequireSameData(const CNTK::Dictionary& checkpoint) const;
    void MoveTo(const Cursor& cursor, const CNTK::Dictionary& checkpoint);
    void MoveToPlace(size_t place);
    Share Deal(State& state, const ShareRequest& request);
    BatchResult Assemble(const BatchRequest& batch);
    void ReportSkipped(const std::vector<std::string>& faults);

    std::shared_ptr<const DataFile> m_file;
    std::shared_ptr<const SequenceNames> m_names;
    std::unordered_set<CNTK::StreamInformation> m_streams;
    std::unordered_map<std::wstring, const CNTK::StreamInformation*> m_streamsByName;
    std::shared_ptr<SourceIdentity> m_identity;
    size_t m_defaultWorkers = 1;
    size_t m_defaultRank = 0;
    size_t m_truncationLength;
    size_t m_maxErrors;
    bool m_isMultithreaded;
    CNTK::TraceLevel m_traceLevel;
    SourceLimit m_limit;
    bool m_mayDifferBySite = MaySitesHaveOwnData(); // False once the sites have compared their files.

    // The prefetch thread uses these four. Any other code must call m_prefetcher.Cancel() before it changes them.
    std::unique_ptr<const SiteData> m_sites;
    Timeline m_timeline;
    Decoder m_decoder;
    std::vector<StoragePool> m_pools;

    State m_state;
    std::set<std::string> m_faults; // The faults that were found while decoding, rather than when the file was opened.
    Minibatch m_current;
    Prefetcher<BatchRequest, BatchResult> m_prefetcher;
};
} // namespace lockstep
