// A compiled EachElement kernel that can be launched like a function.
#pragma once

#include "Backends/Gpu/Kernels.h"

namespace lockstep::gpu
{
class Pass
{
public:
    Pass(const Target& target, DataType element, size_t pointers, size_t numbers, const std::string& body)
        : m_backend(&target.backend), m_function(m_backend->Compile(EachElement(element, pointers, numbers, body)))
    {
    }

    void operator()(size_t count, std::initializer_list<void*> pointers, std::initializer_list<uint64_t> numbers) const
    {
        m_backend->ForEach(m_function, count, pointers, numbers);
    }

private:
    const GpuBackend* m_backend;
    GpuCompute::Function m_function;
};
} // namespace lockstep::gpu
