// `lockstep run comm=globus`: a job over gRPC, whose sites are started through Globus Compute.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
/// The keys of `lockstep run` that comm=globus adds.
inline const Words GlobusKeys{"endpoints", "listen", "address", "folder", "data"};

/// Coordinates the job, and returns its exit status.
int RunOnGlobus(Keys keys);
} // namespace lockstep::tools
