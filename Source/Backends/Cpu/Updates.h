#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu
{
void Update(const UpdateCall& call);
} // namespace lockstep::cpu
