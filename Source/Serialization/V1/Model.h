// CNTK's V1 model files, which BrainScript jobs saved.
#pragma once

#include "Lockstep/Function.h"

namespace lockstep::v1
{
/// Only peeks. No V2 file starts like one of these.
bool MayBeModel(std::istream& stream);

/// Takes the rest of the stream. The result combines the network's roots, sorted by name.
CNTK::FunctionPtr LoadModel(std::istream& stream, const CNTK::DeviceDescriptor& device);
} // namespace lockstep::v1
