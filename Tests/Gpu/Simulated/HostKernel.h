// A GPU kernel's own source, compiled for the host, with an emulation of the grid, shared memory and barriers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace simulated
{
class HostKernel
{
public:
    /// Compiles into `folder`, unless the result is there already.
    HostKernel(const std::string& source, const std::string& folder);

    /// Throws unless the kernel takes that many.
    void CheckArguments(size_t pointers, size_t numbers) const;

    void Run(const std::vector<uint64_t>& arguments, unsigned firstBlock, unsigned blocks) const;

private:
    using Thread = void(const void* arguments, unsigned block, unsigned thread, unsigned blocks, void (*barrier)());

    void RunBlockInStep(const void* arguments, unsigned block, unsigned blocks) const;

    Thread* m_thread;
    const int* m_counts;
    bool m_hasBarriers;
};
} // namespace simulated
