// Reading minibatches from files.
#pragma once

#include "Lockstep/Settings.h"
#include "Lockstep/Value.h"

namespace CNTK
{
struct StreamInformation
{
    std::wstring m_name;
    size_t m_id = 0;
    StorageFormat m_storageFormat = StorageFormat::Dense;
    DataType m_elementType = DataType::Unknown;
    NDShape m_sampleLayout = NDShape::Unknown();
    bool m_definesMbSize = false;
    bool m_isBinary = false; ///< Only lattices would be, which are out of scope.

    std::wstring AsString() const { return m_name + L"(" + m_sampleLayout.AsString() + L")"; }
};

inline bool operator==(const StreamInformation& left, const StreamInformation& right)
{
    return left.m_id == right.m_id && left.m_name == right.m_name && left.m_storageFormat == right.m_storageFormat &&
           left.m_elementType == right.m_elementType && left.m_sampleLayout == right.m_sampleLayout;
}
} // namespace CNTK

template <>
struct std::hash<CNTK::StreamInformation>
{
    size_t operator()(const CNTK::StreamInformation& stream) const { return stream.m_id; }
};

namespace CNTK
{
/// One stream of a minibatch. In a worker's share without samples, `data` is null.
struct MinibatchData
{
    MinibatchData() = default;
    MinibatchData(ValuePtr value) : data(std::move(value)) {}
    MinibatchData(ValuePtr value, size_t numSamples, bool isSweepEnd = false)
        : MinibatchData(std::move(value), numSamples, numSamples, isSweepEnd)
    {
    }

    MinibatchData(ValuePtr value, size_t numSequences, size_t numSamples, bool isSweepEnd)
        : data(std::move(value)), numberOfSequences(numSequences), numberOfSamples(numSamples), sweepEnd(isSweepEnd)
    {
    }

    std::wstring AsString() const
    {
        return L"MinibatchData(data=" + (data ? data->AsString() : L"null") + L", samples=" +
               std::to_wstring(numberOfSamples) + L", seqs=" + std::to_wstring(numberOfSequences) + L")";
    }

    ValuePtr data;
    size_t numberOfSequences = 0;
    size_t numberOfSamples = 0;

    /// Whether the whole minibatch, on any worker, holds the last sample of a sweep.
    bool sweepEnd = false;

private:
    friend struct lockstep::Access;

    std::shared_ptr<const lockstep::SampleOrigin> m_origin; // Set by a reader, even for an empty share.
};

class CNTK_API MinibatchSource : public std::enable_shared_from_this<MinibatchSource>
{
public:
    static const size_t InfinitelyRepeat;
    static const size_t FullDataSweep;
    static const size_t DefaultRandomizationWindowInChunks;

    MinibatchSource(const MinibatchSource&) = delete;
    MinibatchSource& operator=(const MinibatchSource&) = delete;
    virtual ~MinibatchSource() = default;

    virtual const std::unordered_set<StreamInformation>& StreamInfos() = 0;
    const StreamInformation& StreamInfo(const std::wstring& streamName);

    /// The only stream with the variable's shape, element type and sparseness.
    const StreamInformation& StreamInfo(const Variable& variableToMatch);

    /// One worker's share of the next minibatch. At the end of the data the map is empty, for all workers at once.
    /// A size of 0 sets no limit, but one of the two must be set.
    /// The next call overwrites the map, but a Value stays valid for as long as it is held.
    virtual const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSequences, size_t minibatchSizeInSamples, size_t numberOfWorkers, size_t workerRank,
        const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice()) = 0;

    /// The whole minibatch or, from a distributed CNTKTextFormatReader, this worker's share.
    const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSequences, size_t minibatchSizeInSamples,
        const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice())
    {
        return GetNextMinibatch(minibatchSizeInSequences, minibatchSizeInSamples, m_defaultWorkerCount,
                                m_defaultWorkerRank, device);
    }

    const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSamples, const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice())
    {
        return GetNextMinibatch(0, minibatchSizeInSamples, device);
    }

    virtual bool IsInfinite() { return false; }

    /// The state of a built-in source is its position, which is the same on all workers and at any count of them.
    virtual Dictionary GetCheckpointState() const { return {}; }
    virtual void RestoreFromCheckpoint(const Dictionary& /*checkpoint*/) {}

protected:
    MinibatchSource() = default;

private:
    friend struct lockstep::Access;

    size_t m_defaultWorkerCount = 1;
    size_t m_defaultWorkerRank = 0;
};

struct StreamConfiguration
{
    /// The file calls the stream by `streamAlias`, if there is one.
    StreamConfiguration(const std::wstring& streamName, size_t dim, bool isSparse = false,
                        const std::wstring& streamAlias = L"", bool definesMbSize = false)
        : m_streamName(streamName), m_dim(dim), m_isSparse(isSparse), m_streamAlias(streamAlias),
          m_definesMbSize(definesMbSize)
    {
    }

    std::wstring m_streamName;
    size_t m_dim;
    bool m_isSparse;
    std::wstring m_streamAlias;
    bool m_definesMbSize;
};

/// Describes a data file.
using Deserializer = Dictionary;

CNTK_API Deserializer CTFDeserializer(const std::wstring& fileName, const std::vector<StreamConfiguration>& streams);

namespace Internal
{
template <typename T>
class Optional
{
public:
    Optional& operator=(T value)
    {
        m_value = value;
        m_isInitialized = true;
        return *this;
    }

    void Reset() { m_isInitialized = false; }
    bool IsInitialized() const { return m_isInitialized; }

    T Get() const
    {
        if (!m_isInitialized)
            RuntimeError("the optional value has not been set");
        return m_value;
    }

private:
    T m_value{};
    bool m_isInitialized = false;
};
} // namespace Internal

struct MinibatchSourceConfig
{
    MinibatchSourceConfig(const std::vector<Deserializer>& sources, bool randomize = true)
        : randomizationWindowInChunks(randomize ? MinibatchSource::DefaultRandomizationWindowInChunks : 0),
          deserializers(sources)
    {
    }

    /// At most one limit may be set.
    size_t maxSamples = MinibatchSource::InfinitelyRepeat;
    size_t maxSweeps = MinibatchSource::InfinitelyRepeat;

    /// At most one window may be set. Without one, samples come in the order of the file.
    size_t randomizationWindowInChunks;
    size_t randomizationWindowInSamples = 0;
    size_t randomizationSeed = 0;

    TraceLevel traceLevel = GetTraceLevel();

    /// The first gives the order, and the sequences of the others are matched to it by id.
    std::vector<Deserializer> deserializers;

    /// If it is not 0, sequences come in pieces of at most this many steps, for truncated back-propagation.
    size_t truncationLength = 0;

    /// Requires every sequence to have one sample.
    bool isFrameModeEnabled = false;

    /// Whether a share is parsed on several threads. By default only images are.
    Internal::Optional<bool> isMultithreaded;

    /// How many faulty sequences may be left out, each with a warning.
    size_t maxErrors = 0;
};

CNTK_API MinibatchSourcePtr CreateCompositeMinibatchSource(const MinibatchSourceConfig& configuration);

/// `epochSize` is the number of samples to deliver in all.
CNTK_API MinibatchSourcePtr
TextFormatMinibatchSource(const std::wstring& dataFilePath, const std::vector<StreamConfiguration>& streamConfigs,
                          size_t epochSize = MinibatchSource::InfinitelyRepeat, bool randomize = true,
                          size_t randomizationWindow = MinibatchSource::DefaultRandomizationWindowInChunks,
                          bool sampleBasedRandomizationWindow = false);

struct TextFormatReaderOptions
{
    bool randomize = true;
    size_t maxSweeps = MinibatchSource::InfinitelyRepeat;

    /// Whether each worker gets only its share of a minibatch. Turn it off to validate on one rank.
    bool distributed = true;
    size_t randomizationSeed = 0;
    size_t truncationLength = 0;
};

/// A source over a CTF file that divides each minibatch among the workers by itself.
CNTK_API MinibatchSourcePtr CNTKTextFormatReader(const std::wstring& fileName,
                                                 const std::vector<StreamConfiguration>& streams,
                                                 const TextFormatReaderOptions& options = {});

/// Uses the source up, and gives each stream in the map the mean of its samples and the inverse of their standard
/// deviation. A null view is made on `device`. Every worker reads all the data.
CNTK_API void ComputeInputPerDimMeansAndInvStdDevs(
    const MinibatchSourcePtr& minibatchSource,
    std::unordered_map<StreamInformation, std::pair<NDArrayViewPtr, NDArrayViewPtr>>& computedMeanAndVariances,
    const DeviceDescriptor& device = DeviceDescriptor::CPUDevice());
} // namespace CNTK
