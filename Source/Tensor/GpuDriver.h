// The thin interface to a GPU. The CUDA module implements it, and so does the simulated device of the tests.
#pragma once

#include "Lockstep/Device.h"

#include <array>
#include <cstddef>

namespace lockstep
{
class GpuCompute;
class GpuCommunicator;

/// Work in one stream runs in order. Only events order different streams.
enum class Stream : uint8_t
{
    Compute,
    Input,
    Communication,
};

constexpr size_t StreamCount = 3;

/// It lasts as long as its driver. One that has never been recorded is done.
using GpuEvent = void*;

/// One thread calls it at a time. No call waits for the GPU, except Free.
class GpuDriver
{
public:
    virtual ~GpuDriver() = default;

    /// Null if there is not enough memory.
    virtual void* Allocate(size_t bytes) = 0;
    virtual void Free(void* memory) = 0;
    virtual size_t FreeBytes() = 0;

    /// Host memory that copies can use while the host goes on. It is never freed.
    virtual std::byte* AllocatePinned(size_t bytes) = 0;

    /// Each side is on this GPU or pinned.
    virtual void Copy(Stream stream, void* to, const void* from, size_t bytes) = 0;

    /// In the compute stream.
    virtual void Zero(void* memory, size_t bytes) = 0;

    virtual GpuEvent NewEvent() = 0;
    virtual void Record(GpuEvent event, Stream stream) = 0;

    /// Later work in `stream` waits for what the event holds now.
    virtual void Wait(Stream stream, GpuEvent event) = 0;
    virtual bool IsDone(GpuEvent event) = 0;

    /// The parts that higher layers define.
    virtual GpuCompute& Compute() = 0;
    virtual std::unique_ptr<GpuCommunicator> NewCommunicator() = 0;
};

struct GpuInfo
{
    CNTK::GPUProperties properties;
    std::array<char, 16> busId;
};

struct GpuList
{
    std::vector<GpuInfo> gpus;
    std::string whyNone;
    bool isFault = false; ///< Whether there may be GPUs that cannot be used.
};

/// What a module's function `LockstepGpuModule` returns.
class GpuModule
{
public:
    virtual ~GpuModule() = default;
    virtual GpuList List() = 0;
    virtual std::unique_ptr<GpuDriver> Open(unsigned id) = 0;
};
} // namespace lockstep
