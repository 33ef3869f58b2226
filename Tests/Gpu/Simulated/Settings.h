// How tests steer and watch the simulated device. Streams are numbered as in lockstep::Stream.
//
//   SIMULATED_GPUS=2          how many there are
//   SIMULATED_GENERATION=7    the major compute capability
//   SIMULATED_PRIORITY=201    the order in which streams get to run
//   SIMULATED_DROP_WAIT=01    stream 0 does not wait for stream 1
//   SIMULATED_HUNG_RANK=1     that rank's sums never complete
//   SIMULATED_BLOCKING=1      queuing work blocks the host until the sums under way are complete
//   SIMULATED_NO_GRAPHS=1     every capture fails
//   SIMULATED_LAST_BLOCK=1    a kernel runs only its last block
//   SIMULATED_CHECK_CUDA=1    NVRTC also compiles each kernel, and cuDNN sees each descriptor
#pragma once

#include <cstdlib>
#include <string>

namespace simulated
{
inline std::string Setting(const char* name, const char* fallback = "")
{
    const char* value = std::getenv(name);
    return value ? value : fallback;
}

/// The module's function `LockstepSimulatedCounters` returns these.
struct Counters
{
    size_t polls = 0;
    size_t allocations = 0;
    size_t graphLaunches = 0;
    size_t sums = 0;
    size_t productsAfterASum = 0; ///< Matrix products queued outside a graph after the first reduction.
};
} // namespace simulated
