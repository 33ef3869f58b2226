// What a driver does in its compute stream. Everything that needs no GPU is decided above it, in this folder.
#pragma once

#include "IR/Primitives.h"

#include <functional>
#include <memory>
#include <string>

namespace lockstep
{
constexpr size_t GpuBlockThreads = 256;

/// A kernel is `Main(Arguments)`, whose argument holds the pointers and then the numbers.
struct GpuLaunch
{
    size_t blocks = 1;
    std::span<void* const> pointers;
    std::span<const uint64_t> numbers;
};

/// The arguments of a column-major, strided, batched gemm with an alpha of 1, in their order.
struct ColumnMajorGemm
{
    struct Matrix
    {
        void* memory;
        size_t leading;
        size_t stride;
    };

    DataType element;
    bool transposeA;
    bool transposeB;
    size_t m;
    size_t n;
    size_t k;
    Matrix a;
    Matrix b;
    double beta;
    Matrix c;
    size_t batch;
    bool hasBFloat16Operands = false; ///< `c` and the sums are floats.
};

/// A convolution or pooling in the form that cuDNN takes: two or three axes, equal padding on both sides, and fewer
/// than 2^31 elements in a tensor.
struct WindowCall
{
    DataType element = DataType::Float;
    size_t rows = 1;

    /// NHWC images and KRSC kernels, or else NCHW and KCRS.
    bool isChannelsLast = true;

    /// A gradient is only ever that of an average.
    std::variant<ir::Convolution, ir::Pool, ir::PoolGradient> operation;
    size_t channels = 1;

    /// For a convolution of floats: all three tensors are bfloat16, and the sums are floats.
    bool isBFloat16 = false;

    size_t ElementBytes() const { return isBFloat16 ? sizeof(uint16_t) : DataTypeSize(element); }
};

class WindowPass
{
public:
    virtual ~WindowPass() = default;
    virtual size_t WorkspaceBytes() const = 0;

    /// The operands are those of the IR primitive.
    virtual void Run(const void* first, const void* second, void* result, void* workspace, bool accumulate) = 0;
};

/// Recorded work. It may be destroyed while it runs.
class GpuGraph
{
public:
    virtual ~GpuGraph() = default;
    virtual void Launch() = 0;
};

class GpuCompute
{
public:
    /// It lasts as long as the driver.
    using Function = void*;

    virtual ~GpuCompute() = default;

    virtual Function Compile(const std::string& source) = 0;
    virtual void Launch(Function function, const GpuLaunch& launch) = 0;
    virtual void Multiply(const ColumnMajorGemm& gemm) = 0;
    virtual std::unique_ptr<WindowPass> Prepare(const WindowCall& call) = 0;

    /// Records, instead of running, what `enqueue` puts into the compute stream. It must not allocate, or use events.
    virtual std::unique_ptr<GpuGraph> Capture(const std::function<void()>& enqueue) = 0;
};
} // namespace lockstep
