// The back end for one GPU: generated kernels, and the driver's libraries for products and windows.
#pragma once

#include "Backends/Backend.h"
#include "Backends/Gpu/GpuCompute.h"
#include "Tensor/Gpu.h"

#include <map>

namespace lockstep
{
class GpuBackend final : public Backend
{
public:
    static const GpuBackend& Of(const DeviceDescriptor& device);

    explicit GpuBackend(const DeviceDescriptor& device) : m_device(device), m_gpu(Gpu::Of(device)) {}

    DeviceDescriptor Device() const override { return m_device; }
    std::unique_ptr<Kernel> Prepare(const ir::Instruction& instruction) const override;
    void Pack(const PackCall& call) const override;
    void Unpack(const UnpackCall& call) const override;
    void Update(const UpdateCall& call) const override;
    void ScaleAndAdd(DataType element, size_t count, double targetScale, void* target,
                     const void* source) const override;

    /// Row r of `packed` becomes sample `samples[r]`, or sample r if that is null, of a dense or sparse view.
    void Gather(const NDArrayView& padded, const size_t* samples, size_t rows, const ir::Type& type,
                void* packed) const;

    /// The reverse, into a dense view.
    void Scatter(const void* packed, const size_t* samples, size_t rows, const ir::Type& type,
                 NDArrayView& padded) const;

    Gpu& GetGpu() const { return m_gpu; }
    GpuCompute& Compute() const { return m_gpu.Driver().Compute(); }

    /// Compiles each source once.
    GpuCompute::Function Compile(const std::string& source) const;

    /// Launches a kernel from EachElement. The count comes first among its numbers, and `more` follow.
    void ForEach(GpuCompute::Function function, size_t count, std::span<void* const> pointers,
                 std::span<const uint64_t> more = {}) const;

private:
    using Variant = std::tuple<std::string_view, DataType, size_t>;

    /// For the kernels that are launched without having been prepared: builds the source only once.
    GpuCompute::Function Lookup(const Variant& variant, const std::function<std::string()>& source) const;

    DeviceDescriptor m_device;
    Gpu& m_gpu;
    mutable std::map<std::string, GpuCompute::Function> m_bySource;
    mutable std::map<Variant, GpuCompute::Function> m_byVariant;
};
} // namespace lockstep
