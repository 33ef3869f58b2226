// One sample order for a job whose sites each read a file of their own.
#pragma once

#include "Readers/Share.h"

namespace lockstep
{
/// What a rank tells the others about a source's data.
struct SiteFile
{
    uint64_t data;   ///< See SourceIdentity.
    uint64_t order;  ///< Likewise.
    uint64_t labels; ///< See DataFile::labelDigest.
    Cursor sweep;
    size_t position;
};

/// Returns whether this worker belongs to a job of several sites whose files may differ.
bool MaySitesHaveOwnData();

/// Returns every rank's `own`. All ranks must call it together. The layer Distributed defines it, because a rank that
/// waits here must take part in the merges of block momentum.
std::vector<SiteFile> GatherSiteFiles(const SiteFile& own);

/// Throws if the ranks number their named labels or words differently. `path` is this rank's file.
void RequireSameLabels(std::span<const SiteFile> ranks, const std::string& path);

/// The files act as one, in which their sequences are evenly interleaved. So a minibatch takes from each in proportion
/// to its size, and a sweep ends on all ranks in the same step. A *place* counts the sequences of that order. No rank
/// knows the lengths of the other sites' sequences, so in sizes and positions every sequence counts as of mean length.
class SiteData
{
public:
    SiteData(std::span<const SiteFile> ranks, size_t rank, const SourceLimit& limit);

    /// Returns whether the ranks all have the same data after all.
    bool IsOneFile() const { return m_files.size() == 1; }

    /// These two are the same on all ranks, unless ranks that have the same file shuffle it differently.
    uint64_t DataDigest() const;
    uint64_t OrderDigest() const { return m_order; }

    /// Says how many samples the ranks have.
    std::string Description() const;

    size_t SweepSize() const { return m_sweep.position; }
    size_t PositionAt(size_t place) const;

    /// Returns the place of the first sequence at or after `position`.
    size_t PlaceAt(size_t position) const;
    bool IsEnd(size_t place) const { return PositionAt(place) >= m_end; }

    /// Returns how many sequences of this rank's file come before `place`.
    size_t OwnSequencesBefore(size_t place) const { return SequencesBefore(place)[m_own]; }

    /// Like DealSequences, and also moves `place`. The ranks that have the same file divide its part of the minibatch,
    /// unless the request is for a single worker.
    Share Deal(Timeline& timeline, Cursor& cursor, size_t& place, const ShareRequest& request) const;

private:
    struct File
    {
        SiteFile summary;
        std::vector<size_t> ranks;
    };

    std::vector<size_t> SequencesBefore(size_t place) const;

    std::vector<File> m_files;
    size_t m_own = 0;
    size_t m_rankInFile = 0;
    uint64_t m_order = 0;
    Cursor m_sweep;
    size_t m_end = 0;
};
} // namespace lockstep
