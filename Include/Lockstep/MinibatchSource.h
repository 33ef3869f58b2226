// Reading minibatches from files.
#pragma once

#include "Lockstep/Settings.h"
#include "Lockstep/Value.h"

namespace CNTK
{
/// Describes one of a source's streams, such as the features or the labels.
struct StreamInformation
{
    std::wstring m_name; ///< The name that the program declared, not the alias in the file.
    size_t m_id = 0;     ///< Distinguishes the streams of one source.
    StorageFormat m_storageFormat = StorageFormat::Dense; ///< Whether the values are dense or sparse.
    DataType m_elementType = DataType::Unknown;           ///< The element type of the values.
    NDShape m_sampleLayout = NDShape::Unknown();          ///< The shape of one sample.
    bool m_definesMbSize = false;                         ///< Whether minibatch sizes count the samples of this stream.
    bool m_isBinary = false; ///< It is true only for speech lattices, which are not supported.

    /// Returns the name and the sample shape, for messages.
    std::wstring AsString() const { return m_name + L"(" + m_sampleLayout.AsString() + L")"; }
};

/// Compares the id, name, storage format, element type and sample shape.
inline bool operator==(const StreamInformation& left, const StreamInformation& right)
{
    return left.m_id == right.m_id && left.m_name == right.m_name && left.m_storageFormat == right.m_storageFormat &&
           left.m_elementType == right.m_elementType && left.m_sampleLayout == right.m_sampleLayout;
}
} // namespace CNTK

/// Lets a stream be the key of an unordered container.
template <>
struct std::hash<CNTK::StreamInformation>
{
    size_t operator()(const CNTK::StreamInformation& stream) const { return stream.m_id; }
};

namespace CNTK
{
/// One stream's data in a minibatch.
struct MinibatchData
{
    /// Creates an entry without data.
    MinibatchData() = default;

    /// Wraps a value and leaves both counts at 0.
    MinibatchData(ValuePtr value) : data(std::move(value)) {}

    /// Wraps a value in which every sequence has one sample.
    MinibatchData(ValuePtr value, size_t numSamples, bool isSweepEnd = false)
        : MinibatchData(std::move(value), numSamples, numSamples, isSweepEnd)
    {
    }

    /// Wraps a value with `numSamples` samples in all, spread over `numSequences` sequences.
    MinibatchData(ValuePtr value, size_t numSequences, size_t numSamples, bool isSweepEnd)
        : data(std::move(value)), numberOfSequences(numSequences), numberOfSamples(numSamples), sweepEnd(isSweepEnd)
    {
    }

    /// Returns a description of the value and the counts, for messages.
    std::wstring AsString() const
    {
        return L"MinibatchData(data=" + (data ? data->AsString() : L"null") + L", samples=" +
               std::to_wstring(numberOfSamples) + L", seqs=" + std::to_wstring(numberOfSequences) + L")";
    }

    ValuePtr data;                ///< It is null if this rank's share has no samples.
    size_t numberOfSequences = 0; ///< The number of sequences in `data`.
    size_t numberOfSamples = 0;   ///< The number of samples in `data`, without padding.

    /// Whether the minibatch holds the last sample of a sweep, in this rank's share or in another's.
    bool sweepEnd = false;

private:
    friend struct lockstep::Access;

    std::shared_ptr<const lockstep::SampleOrigin> m_origin; // Set by a reader, even for an empty share.
};

/// Delivers the minibatches of a data set. A subclass must override StreamInfos and GetNextMinibatch and, for a session
/// to resume, the two checkpoint functions.
class CNTK_API MinibatchSource : public std::enable_shared_from_this<MinibatchSource>
{
public:
    /// As a limit on samples or sweeps, repeats the data without end.
    static const size_t InfinitelyRepeat;

    /// As a limit on samples, delivers the data once.
    static const size_t FullDataSweep;

    /// The default shuffling window, which is 128 chunks. A CTF chunk is 32 MiB by default.
    static const size_t DefaultRandomizationWindowInChunks;

    MinibatchSource(const MinibatchSource&) = delete;
    MinibatchSource& operator=(const MinibatchSource&) = delete;
    virtual ~MinibatchSource();

    /// Returns all streams of this source.
    virtual const std::unordered_set<StreamInformation>& StreamInfos() = 0;

    /// Returns the stream with this name. Throws std::runtime_error if there is none.
    const StreamInformation& StreamInfo(const std::wstring& streamName);

    /// Returns the stream that has the variable's shape, element type and sparseness. Throws std::runtime_error unless
    /// exactly one stream does.
    const StreamInformation& StreamInfo(const Variable& variableToMatch);

    /// Returns the share of the next minibatch that belongs to `workerRank` out of `numberOfWorkers`. The two sizes
    /// limit the whole minibatch, over all ranks; 0 means no limit, but one of them must be set. At the end of the data
    /// the map is empty, on all ranks in the same step. The next call overwrites the map, but each Value stays valid
    /// while it is held.
    virtual const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSequences, size_t minibatchSizeInSamples, size_t numberOfWorkers, size_t workerRank,
        const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice()) = 0;

    /// Returns the whole next minibatch or, from a distributed CNTKTextFormatReader, this rank's share of it.
    const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSequences, size_t minibatchSizeInSamples,
        const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice())
    {
        return GetDefaultShare(minibatchSizeInSequences, minibatchSizeInSamples, device);
    }

    /// Works like the overload above, with no limit on the number of sequences.
    const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSamples, const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice())
    {
        return GetNextMinibatch(0, minibatchSizeInSamples, device);
    }

    /// Returns whether the source repeats its data without end.
    virtual bool IsInfinite() { return false; }

    /// Returns the state for RestoreFromCheckpoint. For a built-in source this is its position, which is the same on
    /// every rank and can be restored with any number of ranks.
    virtual Dictionary GetCheckpointState() const { return {}; }

    /// Moves the source to a state that GetCheckpointState returned. The base class does nothing. A built-in source
    /// throws std::runtime_error if the state was saved by a source with other data.
    virtual void RestoreFromCheckpoint(const Dictionary& /*checkpoint*/) {}

    // A position counts samples from the start of the first sweep, in the unit of minibatch sizes, and over all ranks.
    // The built-in sources implement the next four functions. A subclass that does not override them throws
    // std::logic_error.

    /// Returns the number of samples in one sweep over the data. It reads no data.
    virtual size_t SweepSize() const;

    /// Returns the position of the next sequence that the source will read.
    virtual size_t Position() const;

    /// Moves to the first sequence that begins at or after `position`. With truncation, the rest of each sequence that
    /// has been delivered in part is dropped.
    virtual void Seek(size_t position);

    /// Moves past `count` sequences without parsing them. With truncation it drops partly delivered sequences, like
    /// Seek.
    virtual void SkipSequences(size_t count);

protected:
    /// Lets StreamInfo find a name without going through all the streams. If it returns null, StreamInfo does that.
    virtual const StreamInformation* IndexedStream(const std::wstring& /*streamName*/) const { return nullptr; }

    /// Makes the source known to `lockstep commit`, if that runs the program.
    MinibatchSource();

    /// Implements the overloads of GetNextMinibatch that take no worker count and rank. The base class returns the
    /// whole minibatch.
    virtual const std::unordered_map<StreamInformation, MinibatchData>& GetDefaultShare(size_t minibatchSizeInSequences,
                                                                                        size_t minibatchSizeInSamples,
                                                                                        const DeviceDescriptor& device)
    {
        return GetNextMinibatch(minibatchSizeInSequences, minibatchSizeInSamples, 1, 0, device);
    }
};

/// Declares a stream to read from a file.
struct StreamConfiguration
{
    /// Sets the fields below from the arguments of the same names.
    StreamConfiguration(const std::wstring& streamName, size_t dim, bool isSparse = false,
                        const std::wstring& streamAlias = L"", bool definesMbSize = false)
        : m_streamName(streamName), m_dim(dim), m_isSparse(isSparse), m_streamAlias(streamAlias),
          m_definesMbSize(definesMbSize)
    {
    }

    std::wstring m_streamName;  ///< The name by which the program finds the stream.
    size_t m_dim;               ///< The number of elements in a sample.
    bool m_isSparse;            ///< Whether the file gives samples as index:value pairs.
    std::wstring m_streamAlias; ///< The stream's name in the file. If it is empty, the file uses m_streamName.
    bool m_definesMbSize; ///< Whether minibatch sizes count this stream's samples instead of the longest stream's.
};

/// Describes a data file and the streams to read from it, for MinibatchSourceConfig.
using Deserializer = Dictionary;

/// Describes a file in CNTK's text format (CTF). The file is not opened until a source is created from it.
CNTK_API Deserializer CTFDeserializer(const std::wstring& fileName, const std::vector<StreamConfiguration>& streams);

namespace Internal
{
/// A value that may be unset. It stands in for std::optional, which C++14 lacks.
template <typename T>
class Optional
{
public:
    /// Sets the value.
    Optional& operator=(T value)
    {
        m_value = value;
        m_isInitialized = true;
        return *this;
    }

    /// Makes the value unset.
    void Reset() { m_isInitialized = false; }

    /// Returns whether a value is set.
    bool IsInitialized() const { return m_isInitialized; }

    /// Returns the value. Throws std::runtime_error if it is unset.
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

/// Says how an EpochReader changes the size of an epoch, as some of CNTK's older readers do.
enum class EpochLength
{
    AsGiven,                 ///< The size is not changed.
    AtMostOneSweep,          ///< An epoch that is longer than the data is one sweep.
    FullMinibatches,         ///< The size is rounded up to whole minibatches, which may cross the end of a sweep.
    WithoutShortMinibatches, ///< A minibatch that the end of the epoch or of a sweep would cut short is left out.
};

/// Says what CreateCompositeMinibatchSource reads, in which order, and for how long.
struct MinibatchSourceConfig
{
    /// Reads `sources` without end. With `randomize`, they are shuffled within the default window.
    MinibatchSourceConfig(const std::vector<Deserializer>& sources, bool randomize = true)
        : randomizationWindowInChunks(randomize ? MinibatchSource::DefaultRandomizationWindowInChunks : 0),
          deserializers(sources)
    {
    }

    /// The number of samples after which the data ends. Set this or maxSweeps, but not both.
    size_t maxSamples = MinibatchSource::InfinitelyRepeat;

    /// The number of passes over the data after which it ends.
    size_t maxSweeps = MinibatchSource::InfinitelyRepeat;

    /// The number of chunks whose sequences are shuffled together. If both windows are 0, samples come in file order.
    size_t randomizationWindowInChunks;

    /// The shuffling window in samples. To use it, set randomizationWindowInChunks to 0.
    size_t randomizationWindowInSamples = 0;

    /// The seed of the shuffled order, which must be the same on every rank.
    size_t randomizationSeed = 0;

    /// How much the source logs. Error silences its warnings and progress.
    TraceLevel traceLevel = GetTraceLevel();

    /// The files to read. The first decides the order, and the sequences of the others are matched to it by id.
    std::vector<Deserializer> deserializers;

    /// If this is not 0, sequences come in pieces of at most this many steps, for truncated back-propagation.
    size_t truncationLength = 0;

    /// If true, each frame of an HTK utterance is a sequence by itself. In other formats, a sequence with more than one
    /// sample is then an error.
    bool isFrameModeEnabled = false;

    /// Whether a rank parses its share on several threads. By default, only images are read that way.
    Internal::Optional<bool> isMultithreaded;

    /// The number of malformed sequences that may be skipped, with a warning, before reading fails.
    size_t maxErrors = 0;

    /// Only an EpochReader uses this, which is CNTK's nbruttsineachrecurrentiter. It has a value for each epoch, and
    /// the last holds from then on. If it is not empty, a minibatch has that many sequences, whatever its size. With
    /// truncation it has that many slots, and the minibatch size takes the place of truncationLength.
    std::vector<size_t> parallelSequences;

    /// Only an EpochReader uses this.
    EpochLength epochLength = EpochLength::AsGiven;
};

/// Creates a source over the configured files. It indexes and checks them first, and throws if a file is malformed or
/// the settings conflict.
CNTK_API MinibatchSourcePtr CreateCompositeMinibatchSource(const MinibatchSourceConfig& configuration);

/// Creates a source over one CTF file that ends after `epochSize` samples in all. `randomizationWindow` counts chunks,
/// or samples if `sampleBasedRandomizationWindow` is set.
CNTK_API MinibatchSourcePtr
TextFormatMinibatchSource(const std::wstring& dataFilePath, const std::vector<StreamConfiguration>& streamConfigs,
                          size_t epochSize = MinibatchSource::InfinitelyRepeat, bool randomize = true,
                          size_t randomizationWindow = MinibatchSource::DefaultRandomizationWindowInChunks,
                          bool sampleBasedRandomizationWindow = false);

/// The options of CNTKTextFormatReader.
struct TextFormatReaderOptions
{
    /// Whether each sweep is shuffled.
    bool randomize = true;

    /// The number of passes over the file after which the data ends.
    size_t maxSweeps = MinibatchSource::InfinitelyRepeat;

    /// Whether each rank gets only its share of a minibatch. Turn it off to validate on one rank, if each rank has a
    /// file of its own, or if the learner is not distributed.
    bool distributed = true;

    /// The seed of the shuffled order, which must be the same on every rank.
    size_t randomizationSeed = 0;

    /// If this is not 0, sequences come in pieces of at most this many steps, for truncated back-propagation.
    size_t truncationLength = 0;
};

/// Creates a source over a CTF file whose GetNextMinibatch(size) returns this rank's share. Unless
/// `options.distributed` is off, it joins the job as InitializeDistributed does. Throws if the file is malformed.
CNTK_API MinibatchSourcePtr CNTKTextFormatReader(const std::wstring& fileName,
                                                 const std::vector<StreamConfiguration>& streams,
                                                 const TextFormatReaderOptions& options = {});

/// Reads a finite source to its end, and computes the elementwise mean and inverse standard deviation of each stream
/// that is a key of the map. The results are stored in that stream's pair of views, and null views are allocated on
/// `device`. Each rank that calls it reads all of the data.
CNTK_API void ComputeInputPerDimMeansAndInvStdDevs(
    const MinibatchSourcePtr& minibatchSource,
    std::unordered_map<StreamInformation, std::pair<NDArrayViewPtr, NDArrayViewPtr>>& computedMeanAndVariances,
    const DeviceDescriptor& device = DeviceDescriptor::CPUDevice());
} // namespace CNTK
