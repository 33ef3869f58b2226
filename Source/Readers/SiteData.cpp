#include "Readers/SiteData.h"

#include "Base/Digest.h"
#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Sites.h"
#include "Collectives/Job.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace lockstep
{
namespace
{
// Returns (count * numerator + addend) / denominator, without overflow.
size_t Proportion(size_t count, size_t numerator, size_t denominator, size_t addend = 0)
{
    __extension__ using Product = unsigned __int128;
    return static_cast<size_t>((Product{count} * numerator + addend) / denominator);
}
} // namespace

bool MaySitesHaveOwnData()
{
    return IsSet(OwnDataVariable) && !HasAdoptedJob();
}

void RequireSameLabels(std::span<const SiteFile> ranks, const std::string& path)
{
    // A file that has the numbers themselves agrees with any numbering.
    const auto named = std::ranges::find_if(ranks, [](const SiteFile& file) { return file.labels != 0; });
    const auto other = std::find_if(
        named, ranks.end(), [&](const SiteFile& file) { return file.labels != 0 && file.labels != named->labels; });
    if (other != ranks.end())
        ThrowRuntimeError("rank {} and rank {} number the labels or words of {} differently: give all sites the same "
                          "mapping file or vocabulary",
                          named - ranks.begin(), other - ranks.begin(), path);
}

SiteData::SiteData(std::span<const SiteFile> ranks, size_t rank, const SourceLimit& limit)
{
    for (size_t other = 0; other < ranks.size(); ++other)
    {
        const SiteFile& summary = ranks[other];
        auto file = std::ranges::find(m_files, summary.data, [](const File& known) { return known.summary.data; });
        if (file == m_files.end())
        {
            file = m_files.insert(file, {summary, {}});
            m_sweep = {m_sweep.sequences + summary.sweep.sequences, m_sweep.position + summary.sweep.position,
                       m_sweep.steps + summary.sweep.steps};
        }
        if (other == rank)
        {
            m_own = static_cast<size_t>(file - m_files.begin());
            m_rankInFile = file->ranks.size();
            m_order = summary.order ^ file->summary.order;
        }
        file->ranks.push_back(other);
    }
    m_end = limit.EndFor(m_sweep.position);
}

uint64_t SiteData::DataDigest() const
{
    uint64_t digest = 0;
    for (const File& file : m_files)
        digest = Mix(digest, file.summary.data);
    return digest;
}

std::string SiteData::Description() const
{
    std::vector<std::string> counts;
    counts.reserve(m_files.size());
    for (const File& file : m_files)
        counts.push_back(fmt::format("{} samples at {}", file.summary.sweep.position, FormatRanks(file.ranks)));
    return fmt::format("{}", fmt::join(counts, "; "));
}

size_t SiteData::PositionAt(size_t place) const
{
    return Proportion(place, m_sweep.position, m_sweep.sequences);
}

size_t SiteData::PlaceAt(size_t position) const
{
    return Proportion(position, m_sweep.sequences, m_sweep.position, m_sweep.position - 1);
}

// Each file takes its proportion of what the files before it have left. Unlike rounding each proportion of the whole,
// that gives counts that add up to `place` and never decrease.
std::vector<size_t> SiteData::SequencesBefore(size_t place) const
{
    std::vector<size_t> counts;
    size_t left = place % m_sweep.sequences;
    for (size_t whole = m_sweep.sequences; const File& file : m_files)
    {
        const size_t sequences = file.summary.sweep.sequences;
        const size_t taken = Proportion(left, sequences, whole);
        counts.push_back(place / m_sweep.sequences * sequences + taken);
        left -= taken;
        whole -= sequences;
    }
    return counts;
}

Share SiteData::Deal(Timeline& timeline, Cursor& cursor, size_t& place, const ShareRequest& request) const
{
    const size_t first = place;
    const size_t position = PositionAt(first);
    const size_t fitting = request.size >= m_end - position ? PlaceAt(m_end) : PlaceAt(position + request.size + 1) - 1;
    place += std::clamp<size_t>(fitting - first, 1, request.sequences);
    const std::vector<size_t> before = SequencesBefore(first);
    const std::vector<size_t> after = SequencesBefore(place);

    ShareRequest own{SIZE_MAX, after[m_own] - before[m_own]};
    if (request.workers > 1)
    {
        own.workers = m_files[m_own].ranks.size();
        own.rank = m_rankInFile;
    }
    Share share = DealSequences(timeline, cursor, own);
    SampleOrigin& origin = share.origin;
    const size_t ownStart = origin.minibatch.begin;
    origin.minibatch = {Proportion(first, m_sweep.steps, m_sweep.sequences),
                        Proportion(place, m_sweep.steps, m_sweep.sequences)};
    origin.isPlain = m_sweep.steps == m_sweep.sequences;
    share.sweepEnd = first / m_sweep.sequences != place / m_sweep.sequences;

    // The files follow each other within the minibatch, so that the sites draw different dropout masks.
    size_t start = origin.minibatch.begin;
    for (size_t index = 0; index < m_files.size(); ++index)
    {
        const Cursor& sweep = m_files[index].summary.sweep;
        const size_t count = after[index] - before[index];
        start += index < m_own ? Proportion(count, sweep.steps, sweep.sequences) : 0;
        origin.hasEmptyShares = origin.hasEmptyShares || (request.workers > 1 && count < m_files[index].ranks.size());
    }
    for (size_t& step : origin.positions)
        step = step - ownStart + start;
    return share;
}
} // namespace lockstep
