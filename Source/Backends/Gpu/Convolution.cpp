// Every convolution runs in cuDNN. A tensor whose form cuDNN does not accept is "restaged": copied into the workspace
// with padding, cropping or a permutation of its axes.
#include "Backends/Gpu/Kernels.h"
#include "Backends/Gpu/WindowCalls.h"
#include "Backends/GradientKernels.h"
#include "Base/Arithmetic.h"
#include "IR/Build.h"

#include <utility>

namespace lockstep::gpu
{
namespace
{
using ir::ConvolutionPart;

// How a tensor of the IR is presented to cuDNN. It is shifted by `shifts`, padded or cropped to `extents`, and then
// permuted by `order`.
struct Staging
{
    ir::Dims dims;
    ir::Dims extents;
    std::vector<ptrdiff_t> shifts;
    std::vector<size_t> order;

    bool IsNeeded() const
    {
        return dims != extents || !std::ranges::is_sorted(order) || std::ranges::count(shifts, 0) != std::ssize(shifts);
    }

    std::vector<RestagedAxis> Inward() const
    {
        std::vector<RestagedAxis> axes = Permuted(dims, order);
        for (size_t i = 0; i < axes.size(); ++i)
        {
            axes[i].extent = extents[order[i]];
            axes[i].shift = shifts[order[i]];
        }
        return axes;
    }

    std::vector<RestagedAxis> Outward() const
    {
        ir::Dims staged;
        for (const size_t axis : order)
            staged.push_back(extents[axis]);
        std::vector<RestagedAxis> axes = Permuted(staged, ir::InverseOrder(order));
        for (size_t i = 0; i < axes.size(); ++i)
        {
            axes[i].extent = dims[i];
            axes[i].shift = -shifts[i];
        }
        return axes;
    }
};

Staging ImageStaging(const ir::Dims& pixels, size_t channels, bool isChannelsLast)
{
    Staging staging{pixels, {}, std::vector<ptrdiff_t>(pixels.size() + 1), std::vector<size_t>(pixels.size() + 1)};
    staging.dims.push_back(channels);
    staging.extents = staging.dims;
    std::iota(staging.order.begin(), staging.order.end(), size_t{0});
    if (!isChannelsLast)
        std::rotate(staging.order.begin(), staging.order.end() - 1, staging.order.end());
    return staging;
}

// Returns the call for cuDNN, and the staging of each tensor, indexed by ConvolutionPart.
std::pair<WindowCall, std::array<Staging, 3>> Fit(ir::Convolution convolution, DataType element, bool wantsBFloat16)
{
    convolution.window = WithAtLeast(2, convolution.window);
    // cuDNN supports all three passes in channels-last form only for floats with two spatial axes.
    const bool isChannelsLast = element == DataType::Float && convolution.window.axes.size() == 2;
    const ir::Dims kernel{convolution.maps, convolution.channels / convolution.groups, convolution.window.Taps()};
    std::array stagings{
        ImageStaging(convolution.window.Each(&ir::WindowAxis::input), convolution.channels, isChannelsLast),
        Staging{
            kernel, kernel, {0, 0, 0}, isChannelsLast ? std::vector<size_t>{0, 2, 1} : std::vector<size_t>{0, 1, 2}},
        ImageStaging(convolution.window.Each(&ir::WindowAxis::output), convolution.maps, isChannelsLast)};
    for (size_t i = 0; i < convolution.window.axes.size(); ++i)
    {
        ir::WindowAxis& axis = convolution.window.axes[i];
        if (IsSymmetric(axis))
            continue;
        stagings[0].shifts[i] = -std::exchange(axis.padding, 0);
        stagings[0].extents[i] = axis.input = static_cast<size_t>(axis.Source(axis.output - 1, axis.size - 1)) + 1;
    }
    // Other forms stay in float, because cuDNN may have no deterministic bfloat16 algorithm for them.
    const bool isBFloat16 = wantsBFloat16 && isChannelsLast && convolution.groups == 1 &&
                            convolution.window.ProductOf(&ir::WindowAxis::dilation) == 1;
    return {{element, 1, isChannelsLast, convolution, convolution.channels, isBFloat16}, stagings};
}

class ConvolutionKernel final : public Kernel
{
public:
    ConvolutionKernel(ConvolutionPart computes, const Target& target,
                      const std::pair<WindowCall, std::array<Staging, 3>>& fitted)
        : m_target(target), m_tensors(Describe(computes, target, fitted.second)),
          m_calls(target.backend, fitted.first,
                  {m_tensors[0].RowStride(), m_tensors[1].RowStride(), m_tensors[2].RowStride()}),
          m_isBFloat16(fitted.first.isBFloat16)
    {
    }

    void Run(const KernelCall& call) override
    {
        const size_t rows = std::max(m_tensors[0].type->Rows(call.rows), m_tensors[1].type->Rows(call.rows));
        std::array<size_t, 4> offsets{};
        for (size_t i = 0; i < 3; ++i)
            offsets[i + 1] =
                offsets[i] +
                (m_tensors[i].restage
                     ? RoundUp(m_tensors[i].StagedSize(call.rows) * DataTypeSize(m_tensors[i].type->element), Alignment)
                     : 0);
        size_t roundedBytes = 0;
        for (const Tensor& tensor : m_tensors)
            roundedBytes += m_isBFloat16 ? tensor.RoundedBytes(call.rows) : 0;
        std::byte* workspace = call.workspace->Reserve(offsets[3] + roundedBytes + m_calls.WorkspaceBytes(rows));

        const std::array given{call.inputs[0], call.inputs[1], call.outputs[0]};
        std::array<void*, 3> staged{};
        for (size_t i = 0; i < 3; ++i)
            staged[i] = m_tensors[i].restage ? workspace + offsets[i] : given[i];
        for (size_t i = 0; i < 2; ++i)
            if (m_tensors[i].restage)
                m_target.backend.ForEach(m_tensors[i].restage, m_tensors[i].StagedSize(call.rows),
                                         std::array{given[i], staged[i]});
        if (m_isBFloat16)
            RunRounded(rows, call.rows, staged, workspace + offsets[3]);
        else
            m_calls.Run(rows, staged, workspace + offsets[3]);
        if (m_tensors[2].restage)
            m_target.backend.ForEach(m_tensors[2].restage, m_tensors[2].type->Size(call.rows),
                                     std::array{staged[2], given[2]});
    }

private:
    static constexpr size_t Alignment = 256;

    struct Tensor
    {
        const ir::Type* type;
        size_t stagedRow;
        GpuCompute::Function restage; // Null if cuDNN can use the tensor as it is.

        size_t RowStride() const { return type->HasRows() ? stagedRow : 0; }
        size_t StagedSize(ir::RowCounts rows) const { return type->Rows(rows) * stagedRow; }
        size_t RoundedBytes(ir::RowCounts rows) const
        {
            return RoundUp(StagedSize(rows) * sizeof(uint16_t), Alignment);
        }
    };

    // cuDNN needs all three tensors in the same type, so the result is rounded to bfloat16 too.
    void RunRounded(size_t rows, ir::RowCounts counts, const std::array<void*, 3>& floats, std::byte* workspace)
    {
        const GradientKernels& conversions = GradientKernels::Of(m_target.backend.Device());
        std::array<void*, 3> rounded{};
        for (size_t i = 0; i < 3; ++i)
            rounded[i] = std::exchange(workspace, workspace + m_tensors[i].RoundedBytes(counts));
        for (size_t i = 0; i < 2; ++i)
            conversions.Compress(DataType::Float, m_tensors[i].StagedSize(counts), floats[i],
                                 static_cast<uint16_t*>(rounded[i]));
        m_calls.Run(rows, rounded, workspace);
        conversions.Expand(DataType::Float, m_tensors[2].StagedSize(counts), static_cast<uint16_t*>(rounded[2]),
                           floats[2]);
    }

    // Returns the two operands, followed by the result.
    static std::array<Tensor, 3> Describe(ConvolutionPart computes, const Target& target,
                                          const std::array<Staging, 3>& stagings)
    {
        std::array<Tensor, 3> tensors{};
        for (size_t part = 0, operand = 0; part < 3; ++part)
        {
            const bool isResult = part == static_cast<size_t>(computes);
            const ir::Type& type = isResult ? target.instruction.outputs[0] : target.instruction.inputs[operand];
            const Staging& staging = stagings[part];
            tensors[isResult ? 2 : operand++] = {
                &type, ir::Product(staging.extents),
                staging.IsNeeded() ? target.backend.Compile(
                                         RestageSource(type.element, isResult ? staging.Outward() : staging.Inward()))
                                   : nullptr};
        }
        return tensors;
    }

    Target m_target;
    std::array<Tensor, 3> m_tensors;
    WindowCalls m_calls;
    bool m_isBFloat16;
};
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Convolution& convolution, const Target& target)
{
    return std::make_unique<ConvolutionKernel>(
        convolution.computes, target, Fit(convolution, target.instruction.outputs[0].element, UsesBFloat16(target)));
}
} // namespace lockstep::gpu
