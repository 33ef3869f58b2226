// Reading data in epochs, and adding up criteria over an epoch, as the `cntk` program does. EpochSession.h builds a
// whole training run from these. CNTKLibrary.h does not include this header.
#pragma once

#include "Lockstep/Function.h"
#include "Lockstep/MinibatchSource.h"

#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace CNTK
{
/// Says which part of a minibatch a rank reads.
enum class MinibatchShare
{
    Whole,       ///< Every rank reads the whole minibatch.
    Balanced,    ///< The source deals the sequences out, so that the ranks get about the same number of samples.
    Consecutive, ///< Rank 0 gets the first sequences, rank 1 the next, and so on. With truncation this is Balanced.
};

/// One rank's part of a minibatch.
struct CNTK_API EpochMinibatch
{
    /// Returns the number of samples in the longest stream. It is 0 if this rank's share is empty.
    size_t Samples() const;

    /// Returns the data in the form that Function::Evaluate takes.
    std::unordered_map<Variable, ValuePtr> Values() const;

    /// The data in the form that Trainer::TrainMinibatch takes. `sweepEnd` is always false, so that a learner's
    /// schedules move only when Learner::SetSweepCount is given the epoch.
    std::unordered_map<Variable, MinibatchData> inputs;
};

/// Divides an endless series of sweeps into epochs. Epoch e has the sequences that begin at a position from
/// e * epochSize up to the start of the next epoch, so a restart needs nothing but the number of the epoch. No
/// minibatch crosses the end of an epoch or, unless it is truncated or counted in sequences, of a sweep.
///
///     reader.BeginEpoch(model->Arguments(), epoch);
///     while (const EpochMinibatch* minibatch = reader.Next(64, MinibatchShare::Balanced))
///         trainer->TrainMinibatch(minibatch->inputs);
class CNTK_API EpochReader
{
public:
    /// Opens the data. The configuration's `maxSamples` and `maxSweeps` are ignored. Minibatches are put on `device`.
    explicit EpochReader(const MinibatchSourceConfig& config,
                         const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());
    EpochReader(const EpochReader&) = delete;
    EpochReader& operator=(const EpochReader&) = delete;
    virtual ~EpochReader() = default;

    /// Moves to the start of `epoch`, which counts from 0. Epochs may be read in any order. `epochSize` is in samples,
    /// and 0 means one sweep. The minibatches will have data for `inputs`.
    void BeginEpoch(const std::vector<Variable>& inputs, size_t epoch, size_t epochSize = 0);

    /// Reads the next minibatch, which has up to `size` samples on all ranks together. Returns null at the end of the
    /// epoch, on all ranks at once. The result is valid until the next call. MinibatchSourceConfig::parallelSequences
    /// gives `size` another meaning.
    const EpochMinibatch* Next(size_t size, MinibatchShare share = MinibatchShare::Whole);

    /// Returns how far the current epoch has been read.
    Dictionary GetCheckpointState() const { return m_source->GetCheckpointState(); }

    /// Goes on from the result of GetCheckpointState. Call it after BeginEpoch for the same epoch. Throws
    /// std::runtime_error if the state was saved with other data.
    void RestoreFromCheckpoint(const Dictionary& state) { m_source->RestoreFromCheckpoint(state); }

    /// Returns the number of samples in one sweep over the data.
    size_t SweepSize() const { return m_source->SweepSize(); }

    /// Returns the position of the next sequence, in samples from the start of epoch 0.
    size_t Position() const { return m_source->Position(); }

    /// Returns the device on which the minibatches are put.
    const DeviceDescriptor& Device() const { return m_device; }

protected:
    /// Returns the stream of `source` that feeds `input`. By default that is the stream with the input's name.
    virtual StreamInformation StreamFor(const Variable& input, MinibatchSource& source) const;

private:
    using Streams = std::unordered_map<StreamInformation, MinibatchData>;

    bool EndsWithEpoch() const { return m_config.truncationLength != 0 || m_sequences != 0; }
    void Reopen();
    size_t LimitSize(size_t size);
    size_t SizeOfParallelSequences(size_t size);
    Streams ReadConsecutiveShare(size_t size);

    MinibatchSourceConfig m_config;
    DeviceDescriptor m_device;
    MinibatchSourcePtr m_source;
    std::vector<std::pair<Variable, StreamInformation>> m_inputs;
    size_t m_end = 0;       // The position at which the epoch ends.
    size_t m_sequences = 0; // The number of parallel sequences in this epoch, or 0 if minibatches count samples.
    size_t m_epoch = 0;
    EpochMinibatch m_minibatch;
};

/// The sum of one criterion, such as a loss or an error count, over some samples.
struct CNTK_API CriterionTotal
{
    /// Returns the mean for a sample, or 0 if there are no samples.
    double Average() const { return samples != 0 ? sum / static_cast<double>(samples) : 0; }

    /// Returns UTF-8 text in the format of CNTK's log, such as "ce = 0.25000000 * 40". A criterion whose name ends in
    /// "s" is shown as a percentage: "errs = 12.500% * 40".
    std::string Text() const;

    std::wstring name; ///< The name of the criterion's variable.
    double sum;        ///< The sum of the criterion's values.
    size_t samples;    ///< The number of samples in the sum.
};

/// The totals of several criteria over some minibatches.
struct CNTK_API CriterionTotals
{
    /// Returns the text of each criterion, separated by semicolons.
    std::string Text() const;

    /// Returns the totals of the minibatches that came after `earlier`, which may have no criteria.
    CriterionTotals Since(const CriterionTotals& earlier) const;

    std::vector<CriterionTotal> criteria; ///< In the order in which the accumulator was given them.
    size_t minibatches = 0;               ///< The number of minibatches, including those with an empty share.
};

/// Adds up any number of criteria over minibatches, and counts the samples of each.
class CNTK_API CriterionAccumulator
{
public:
    /// A criterion has either values for each sample or one sum for the minibatch. Throws std::runtime_error if a
    /// criterion depends on no input.
    explicit CriterionAccumulator(const std::vector<Variable>& criteria);

    /// Returns a function with one output, which holds the sums and counts of a minibatch. To add up during training,
    /// make this the trainer's model, fetch the output in TrainMinibatch and pass it to Add. With several
    /// ranks, the fetched output is this rank's term of the totals, so fetching it needs no exchange.
    const FunctionPtr& Graph() const { return m_graph; }

    /// Adds the output of Graph() for one minibatch. Pass null for an empty share.
    void Add(const ValuePtr& output);

    /// Starts again from 0.
    void Clear();

    /// Starts again from `totals`, which must have one entry for each criterion.
    void Resume(const CriterionTotals& totals);

    /// Returns the totals since the last Clear. With `overAllRanks` they are summed over the ranks, so every rank must
    /// call it.
    CriterionTotals Totals(bool overAllRanks);

    /// Clears the totals, evaluates the criteria on the first epoch of `reader`, and returns the totals of all ranks.
    /// The ranks share each minibatch, so every rank must call it. An `epochSize` of 0 means one sweep.
    /// `afterMinibatch`, if given, gets the number of minibatches so far.
    CriterionTotals Evaluate(EpochReader& reader, size_t minibatchSize, size_t epochSize = 0,
                             const std::function<void(size_t)>& afterMinibatch = nullptr);

private:
    void ReadOutputs();

    std::vector<std::wstring> m_names;
    FunctionPtr m_graph;
    std::vector<ValuePtr> m_unread; // Reading each output at once would make the host wait for a GPU.
    std::vector<double> m_sums;     // For each criterion, its sum and then its sample count.
    size_t m_minibatches = 0;
};

/// A constant that is to hold a statistic of the training data, like BrainScript's Mean and InvStdDev.
struct DataStatistic
{
    Variable value;          ///< The constant, with as many elements as one sample of `of`.
    Variable of;             ///< An input, or a variable that is computed from the inputs.
    bool isInverseDeviation; ///< Whether each element is 1 / the standard deviation rather than the mean.
};

/// Computes the statistics over the first epoch of `reader`, and stores them in their constants. An `epochSize` of 0
/// means one sweep. Every rank that calls it reads all the data. In a job across sites, all ranks must call it.
CNTK_API void ComputeDataStatistics(const std::vector<DataStatistic>& statistics, EpochReader& reader,
                                    size_t minibatchSize, size_t epochSize = 0);
} // namespace CNTK
