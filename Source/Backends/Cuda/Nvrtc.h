// Compiles kernels at run time with NVRTC. This needs no GPU.
#pragma once

#include <string>

namespace lockstep::cuda
{
/// Returns machine code for an architecture such as 90, or PTX if the architecture is newer than NVRTC knows.
std::string CompileKernel(const std::string& source, int architecture);

/// Like CompileKernel, but uses the cache on disk.
std::string CachedKernel(const std::string& source, int architecture);
} // namespace lockstep::cuda
