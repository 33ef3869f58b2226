// A source, cut into CNTK's epochs: epoch e has the sequences that begin from e * size on, and before the next epoch.
// No minibatch crosses the end of an epoch, or of a sweep.
#pragma once

#include "BrainScript/Commands/ReaderSettings.h"
#include "BrainScript/Library/Network.h"

namespace lockstep::brainscript
{
using Minibatch = std::unordered_map<cntk::Variable, cntk::MinibatchData>;

/// The samples of the longest stream. It is 0 for an empty share.
size_t SamplesIn(const Minibatch& minibatch);
Feed FeedOf(const Minibatch& minibatch);

class EpochReader
{
public:
    struct Share
    {
        size_t workers = 1, rank = 0;
        bool isConsecutive = false;
    };

    EpochReader(const ReaderSettings& settings, const cntk::DeviceDescriptor& device);

    /// An `epochSize` of 0 is a sweep.
    void Begin(const std::vector<cntk::Variable>& inputs, size_t epoch, size_t epochSize);

    /// Nothing at the end of the epoch, for all workers at once.
    std::optional<Minibatch> Next(size_t size, const Share& share);

    size_t Position() const;

    /// It is known once a sweep has ended.
    std::optional<size_t> SweepSize() const { return m_sweepSize; }

private:
    using Streams = std::unordered_map<cntk::StreamInformation, cntk::MinibatchData>;

    void Bind(const std::vector<cntk::Variable>& inputs);
    void Seek(size_t position);
    size_t FindSweepEnd(size_t step = 4096);
    size_t Limit(size_t size);
    Streams Read(size_t size, const Share& share);

    const ReaderSettings& m_settings;
    cntk::DeviceDescriptor m_device;
    cntk::MinibatchSourcePtr m_source;
    std::vector<std::pair<cntk::Variable, cntk::StreamInformation>> m_inputs;
    std::optional<size_t> m_sweepSize;
    size_t m_end = 0;
};
} // namespace lockstep::brainscript
