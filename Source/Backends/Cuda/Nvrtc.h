// Compiling kernels at run time. This needs no GPU.
#pragma once

#include <string>

namespace lockstep::cuda
{
/// Machine code for an architecture such as 90, or PTX for one that is newer than NVRTC knows.
std::string CompileKernel(const std::string& source, int architecture);

/// The same, through the cache on disk.
std::string CachedKernel(const std::string& source, int architecture);
} // namespace lockstep::cuda
