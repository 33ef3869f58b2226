#include "Distributed/ObjectCollectives.h"

#include "Base/Errors.h"

#include <algorithm>
#include <sstream>

namespace lockstep
{
namespace
{
std::string Encode(const CNTK::Dictionary& dictionary)
{
    std::ostringstream stream;
    stream << dictionary;
    return std::move(stream).str();
}

CNTK::Dictionary Decode(std::string bytes)
{
    std::istringstream stream(std::move(bytes));
    CNTK::Dictionary dictionary;
    stream >> dictionary;
    return dictionary;
}

std::vector<CNTK::Dictionary> GatherDictionaries(const ProcessGroup& group, const CNTK::Dictionary& own,
                                                 const char* activity, bool isWanted)
{
    if (!group.HasPeers())
        return {own};
    std::string bytes;
    SucceedTogether(group, activity, [&] { bytes = Encode(own); });
    std::vector<std::string> all = AllGather(group, std::move(bytes), activity);
    std::vector<CNTK::Dictionary> gathered(isWanted ? group.Size() : 0);
    SucceedTogether(group, activity, [&] {
        for (size_t rank = 0; rank < gathered.size(); ++rank)
            gathered[rank] = Decode(std::move(all[rank]));
    });
    return gathered;
}
} // namespace

std::vector<std::string> AllGather(const ProcessGroup& group, std::string own, const char* activity)
{
    if (!group.HasPeers())
        return {std::move(own)};
    std::vector<size_t> lengths;
    group.collectives->AllGatherInto(lengths, own.size(), group.WaitContextFor(activity));
    own.resize(std::ranges::max(lengths));
    std::string joined(own.size() * group.Size(), '\0');
    group.collectives->AllGather(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(joined)),
                                 group.WaitContextFor(activity));
    std::vector<std::string> all(group.Size());
    for (size_t rank = 0; rank < all.size(); ++rank)
        all[rank] = joined.substr(rank * own.size(), lengths[rank]);
    return all;
}

void RequireSameLines(const ProcessGroup& group, const std::string& lines, const char* activity,
                      std::string_view complaint)
{
    struct Digest
    {
        size_t hash;
        size_t length;

        bool operator==(const Digest&) const = default;
    };
    const WaitContext wait = group.WaitContextFor(activity);
    std::vector<Digest> digests;
    group.collectives->AllGatherInto(digests, {std::hash<std::string>()(lines), lines.size()}, wait);
    const auto different =
        std::ranges::find_if(digests, [&](const Digest& digest) { return digest != digests.front(); });
    if (different == digests.end())
        return;

    const auto linesOf = [&](size_t rank) {
        std::string text = lines;
        text.resize(digests[rank].length);
        group.collectives->Broadcast(std::as_writable_bytes(std::span(text)), rank, wait);
        return std::istringstream(text + "nothing more\n");
    };
    const auto rank = static_cast<size_t>(different - digests.begin());
    std::istringstream first = linesOf(0);
    std::istringstream other = linesOf(rank);
    std::string firstLine;
    std::string otherLine;
    while (firstLine == otherLine && std::getline(first, firstLine))
        std::getline(other, otherLine);
    ThrowRuntimeError("{}: rank 0 has {}, but rank {} has {}", complaint, firstLine, rank, otherLine);
}

void Broadcast(const ProcessGroup& group, std::string& text, size_t root, const char* activity)
{
    if (!group.HasPeers())
        return;
    size_t length = text.size();
    group.collectives->Broadcast(std::as_writable_bytes(std::span(&length, 1)), root, group.WaitContextFor(activity));
    text.resize(length);
    group.collectives->Broadcast(std::as_writable_bytes(std::span(text)), root, group.WaitContextFor(activity));
}

void Broadcast(const ProcessGroup& group, CNTK::Dictionary& dictionary, size_t root, const char* activity)
{
    if (!group.HasPeers())
        return;
    std::string bytes;
    SucceedTogether(group, activity, [&] { bytes = group.Rank() == root ? Encode(dictionary) : ""; });
    Broadcast(group, bytes, root, activity);
    SucceedTogether(group, activity, [&] {
        if (group.Rank() != root)
            dictionary = Decode(std::move(bytes));
    });
}

std::vector<CNTK::Dictionary> Gather(const ProcessGroup& group, const CNTK::Dictionary& own, const char* activity)
{
    return GatherDictionaries(group, own, activity, group.Rank() == 0);
}

std::vector<CNTK::Dictionary> AllGather(const ProcessGroup& group, const CNTK::Dictionary& own, const char* activity)
{
    return GatherDictionaries(group, own, activity, true);
}

void SucceedTogether(const ProcessGroup& group, const char* activity, const std::function<void()>& work)
{
    if (!group.HasPeers())
        return work();
    std::exception_ptr failure;
    std::string message;
    try
    {
        work();
    }
    catch (const std::exception& error)
    {
        failure = std::current_exception();
        message = error.what();
    }
    std::vector<size_t> hasFailed;
    group.collectives->AllGatherInto(hasFailed, size_t{failure ? 1U : 0U}, group.WaitContextFor(activity));
    const auto first = static_cast<size_t>(std::ranges::find(hasFailed, 1U) - hasFailed.begin());
    if (first == hasFailed.size())
        return;
    Broadcast(group, message, first, activity);
    if (failure)
        std::rethrow_exception(failure);
    ThrowRuntimeError("{} failed on rank {}: {}", activity, first, message);
}

void RunOnRankZero(const ProcessGroup& group, const char* activity, const std::function<void()>& work)
{
    SucceedTogether(group, activity, [&] {
        if (group.Rank() == 0)
            work();
    });
}

bool IsTrueOnAnyRank(const ProcessGroup& group, bool own, const char* activity)
{
    double count = own ? 1 : 0;
    group.AllReduce({&count, 1}, group.WaitContextFor(activity));
    return count != 0;
}
} // namespace lockstep
