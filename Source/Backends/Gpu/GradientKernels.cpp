#include "Backends/GradientKernels.h"

#include "Backends/Gpu/GpuBackend.h"
#include "Backends/Gpu/Sources.h"

namespace lockstep
{
namespace
{
constexpr const char* CompressElement = R"(
inline void Element(const Arguments& a, Index i)
{
    const unsigned bits = __float_as_uint(static_cast<float>(a.At(0)[i]));
    const bool isNan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
    a.At<unsigned short>(1)[i] = static_cast<unsigned short>((isNan ? 0x7FC00000U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}
)";

constexpr const char* ExpandElement = R"(
inline void Element(const Arguments& a, Index i) { a.At(1)[i] = __uint_as_float(unsigned(a.At<unsigned short>(0)[i]) << 16); }
)";

// Threads that race for a mark write the same number.
constexpr const char* MarkElement = R"(
inline void Element(const Arguments& a, Index i)
{
    if (fabs(a.At(0)[i]) < T(-MinusInfinity()))
        return;
    for (int mark = 1; mark <= 2; ++mark)
        if (*a.At<Index>(mark) == 0)
            *a.At<Index>(mark) = a.numbers[1];
}
)";

class OnGpu final : public GradientKernels
{
public:
    explicit OnGpu(const DeviceDescriptor& device) : m_backend(GpuBackend::Of(device)) {}

    void Compress(DataType element, size_t count, const void* from, uint16_t* to) const override
    {
        Launch(CompressElement, element, count, {from, to});
    }

    void Expand(DataType element, size_t count, const uint16_t* from, void* to) const override
    {
        Launch(ExpandElement, element, count, {from, to});
    }

    void MarkNonFinite(DataType element, size_t count, const void* data, uint64_t step, uint64_t* mark,
                       uint64_t* sharedMark) const override
    {
        Launch(MarkElement, element, count, {data, mark, sharedMark}, {step});
    }

private:
    void Launch(const char* body, DataType element, size_t count, std::initializer_list<const void*> pointers,
                std::initializer_list<uint64_t> numbers = {}) const
    {
        if (count == 0)
            return;
        const auto lock = m_backend.GetGpu().Lock();
        GpuCompute::Function& function = m_functions[{body, element}];
        if (!function)
            function = m_backend.Compile(gpu::EachElement(element, pointers.size(), numbers.size(), body));
        m_backend.ForEach(function, count, {const_cast<void* const*>(pointers.begin()), pointers.size()},
                          {numbers.begin(), numbers.size()});
    }

    const GpuBackend& m_backend;
    mutable std::map<std::pair<const char*, DataType>, GpuCompute::Function> m_functions;
};
} // namespace

const GradientKernels& GradientKernels::Of(const DeviceDescriptor& device)
{
    if (!IsGpu(device))
        return CpuGradientKernels();
    static auto* const byGpu = new std::map<unsigned, OnGpu>; // Like the GPUs, never destroyed.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    return byGpu->try_emplace(device.Id(), device).first->second;
}
} // namespace lockstep
