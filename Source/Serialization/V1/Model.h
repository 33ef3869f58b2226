// CNTK's V1 model files, which BrainScript jobs saved.
#pragma once

#include "Lockstep/Function.h"

namespace lockstep::v1
{
/// Whether the stream starts like a V1 file, which no V2 file does. This consumes nothing.
bool MayBeModel(std::istream& stream);

/// Reads the rest of the stream. The result combines the network's roots, sorted by name.
CNTK::FunctionPtr LoadModel(std::istream& stream, const CNTK::DeviceDescriptor& device);
} // namespace lockstep::v1
