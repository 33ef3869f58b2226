// The members of the MinibatchSource base class, which user-defined sources inherit too.
#include "Lockstep/MinibatchSource.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Execution/Vetting/Hooks.h"
#include "Readers/ChunkSource.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

using namespace lockstep;

namespace CNTK
{
namespace
{
const StreamInformation& OnlyMatch(const std::unordered_set<StreamInformation>& streams, const std::string& wanted,
                                   const auto& matches)
{
    std::vector<const StreamInformation*> found;
    for (const StreamInformation& stream : streams)
        if (matches(stream))
            found.push_back(&stream);
    if (found.size() == 1)
        return *found.front();

    std::set<std::string> all;
    for (const StreamInformation& stream : streams)
        all.insert(Describe(stream));
    ThrowRuntimeError("the source has {} stream for {}: its streams are {}", found.empty() ? "no" : "more than one",
                      wanted, fmt::join(all, ", "));
}

[[noreturn]] void ThrowNoPositions(const char* function)
{
    ThrowLogicError("this minibatch source does not implement {}", function);
}
} // namespace

const size_t MinibatchSource::InfinitelyRepeat = SIZE_MAX;
const size_t MinibatchSource::FullDataSweep = SIZE_MAX - 1;
const size_t MinibatchSource::DefaultRandomizationWindowInChunks = 128;

MinibatchSource::MinibatchSource()
{
    if (vetting::IsOn)
        vetting::AddSource(*this);
}

MinibatchSource::~MinibatchSource()
{
    if (vetting::IsOn)
        vetting::RemoveSource(*this);
}

const StreamInformation& MinibatchSource::StreamInfo(const std::wstring& streamName)
{
    if (const StreamInformation* stream = IndexedStream(streamName))
        return *stream;
    return OnlyMatch(StreamInfos(), fmt::format("'{}'", ToUtf8(streamName)),
                     [&](const StreamInformation& stream) { return stream.m_name == streamName; });
}

const StreamInformation& MinibatchSource::StreamInfo(const Variable& variableToMatch)
{
    const auto fits = [&](const StreamInformation& stream) {
        return stream.m_sampleLayout == variableToMatch.Shape() &&
               stream.m_elementType == variableToMatch.GetDataType();
    };
    const auto matches = [&](const StreamInformation& stream) {
        return fits(stream) && IsSparseStorageFormat(stream.m_storageFormat) == variableToMatch.IsSparse();
    };

    // CNTK makes every stream dense when it truncates, so its programs ask for a sparse stream with a dense variable.
    const auto* builtIn = dynamic_cast<const ChunkSource*>(this);
    if (builtIn && builtIn->IsTruncated() && !variableToMatch.IsSparse() &&
        std::ranges::none_of(StreamInfos(), matches))
        return OnlyMatch(StreamInfos(), Describe(variableToMatch), fits);
    return OnlyMatch(StreamInfos(), Describe(variableToMatch), matches);
}

size_t MinibatchSource::SweepSize() const
{
    ThrowNoPositions("SweepSize");
}

size_t MinibatchSource::Position() const
{
    ThrowNoPositions("Position");
}

void MinibatchSource::Seek(size_t /*position*/)
{
    ThrowNoPositions("Seek");
}

void MinibatchSource::SkipSequences(size_t /*count*/)
{
    ThrowNoPositions("SkipSequences");
}
} // namespace CNTK
