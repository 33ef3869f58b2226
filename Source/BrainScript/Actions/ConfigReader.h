// The data of a `reader` block. Its errors point to that block in the config.
#pragma once

#include "BrainScript/Commands/ReaderSettings.h"

#include <Lockstep/Epochs.h>

namespace lockstep::brainscript
{
class ConfigReader final : public cntk::EpochReader
{
public:
    ConfigReader(const ReaderSettings& settings, const cntk::DeviceDescriptor& device);

private:
    cntk::StreamInformation StreamFor(const cntk::Variable& input, cntk::MinibatchSource& source) const override;

    brainscript::Position m_where;
};
} // namespace lockstep::brainscript
