// The interface to a GPU's compute stream, which the CUDA module implements. Every decision that needs no GPU is made
// in this folder instead, so that tests can check it with a simulated device.
#pragma once

#include "IR/Primitives.h"

#include <functional>
#include <memory>
#include <string>

namespace lockstep
{
constexpr size_t GpuBlockThreads = 256;

/// The arguments of a launch. Every kernel is `Main(Arguments)`, where Arguments holds the pointers and then the
/// numbers.
struct GpuLaunch
{
    size_t blocks = 1;
    std::span<void* const> pointers;
    std::span<const uint64_t> numbers;
};

/// The arguments of a column-major, strided, batched GEMM with an alpha of 1, in the order of BLAS.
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
    bool hasBFloat16Operands = false; ///< A and B are bfloat16, while C and the accumulation are float.
};

/// A convolution or pooling in the form that cuDNN accepts: two or three spatial axes, equal padding on both sides, and
/// fewer than 2^31 elements in each tensor.
struct WindowCall
{
    DataType element = DataType::Float;
    size_t rows = 1;

    /// If true, images are NHWC and kernels are KRSC. Otherwise they are NCHW and KCRS.
    bool isChannelsLast = true;

    /// A PoolGradient here is always that of an average pooling.
    std::variant<ir::Convolution, ir::Pool, ir::PoolGradient> operation;
    size_t channels = 1;

    /// Only for a convolution of floats: all three tensors are passed as bfloat16, and cuDNN accumulates in float.
    bool isBFloat16 = false;

    size_t ElementBytes() const { return isBFloat16 ? sizeof(uint16_t) : DataTypeSize(element); }
};

/// A WindowCall that is ready to run.
class WindowPass
{
public:
    virtual ~WindowPass() = default;
    virtual size_t WorkspaceBytes() const = 0;

    /// The operands are those of the IR primitive.
    virtual void Run(const void* first, const void* second, void* result, void* workspace, bool accumulate) = 0;
};

/// Captured work, as a CUDA graph. It may be destroyed while it is running.
class GpuGraph
{
public:
    virtual ~GpuGraph() = default;
    virtual void Launch() = 0;
};

class GpuCompute
{
public:
    /// A compiled kernel, which stays valid for as long as the driver does.
    using Function = void*;

    virtual ~GpuCompute() = default;

    virtual Function Compile(const std::string& source) = 0;
    virtual void Launch(Function function, const GpuLaunch& launch) = 0;
    virtual void Multiply(const ColumnMajorGemm& gemm) = 0;
    virtual std::unique_ptr<WindowPass> Prepare(const WindowCall& call) = 0;

    /// Records the work that `enqueue` puts into the compute stream, without running it. `enqueue` must not allocate
    /// memory or use events.
    virtual std::unique_ptr<GpuGraph> Capture(const std::function<void()>& enqueue) = 0;
};
} // namespace lockstep
