// Quantizes gradients on the CPU, with the arithmetic of Kernels/Quantization.h.
#pragma once

#include "Backends/QuantizationCall.h"

namespace lockstep::cpu
{
void Pack(const PackCall& call);
void Unpack(const UnpackCall& call);
} // namespace lockstep::cpu
