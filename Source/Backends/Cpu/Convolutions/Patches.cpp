// Convolution as a matrix product with unrolled patches (im2col), which works for any geometry and element type.
#include "Backends/Cpu/Convolutions/Algorithms.h"
#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Products/Blas.h"

#include <algorithm>

namespace lockstep::cpu
{
namespace
{
template <typename T>
class Patches
{
public:
    // The matrix has a row for each output pixel, which holds channels x taps.
    Patches(const ir::Convolution& convolution, Workspace& workspace)
        : m_convolution(convolution), m_pixels(convolution.window.Outputs()), m_taps(convolution.window.Taps()),
          m_width(convolution.channels * m_taps), m_groupWidth(m_width / convolution.groups),
          m_groupMaps(convolution.maps / convolution.groups), m_matrix(workspace.Reserve<T>(m_pixels * m_width))
    {
    }

    void ComputeOutput(const T* image, const T* kernel, T* output)
    {
        Unroll(image);
        const Gemm gemm{false,
                        true,
                        m_pixels,
                        m_groupMaps,
                        m_groupWidth,
                        m_width,
                        m_groupWidth,
                        m_convolution.maps,
                        m_convolution.groups,
                        m_groupWidth,
                        m_groupMaps * m_groupWidth,
                        m_groupMaps};
        Multiply(gemm, m_matrix, kernel, output);
    }

    void ComputeImage(const T* kernel, const T* output, T* image)
    {
        const Gemm gemm{false,
                        false,
                        m_pixels,
                        m_groupWidth,
                        m_groupMaps,
                        m_convolution.maps,
                        m_groupWidth,
                        m_width,
                        m_convolution.groups,
                        m_groupMaps,
                        m_groupMaps * m_groupWidth,
                        m_groupWidth};
        Multiply(gemm, output, kernel, m_matrix);
        std::fill_n(image, m_convolution.window.Inputs() * m_convolution.channels, T{0});
        ForEachEntry([&](T& entry, size_t source) { image[source] += entry; });
    }

    void ComputeKernel(const T* image, const T* output, T* kernel, bool accumulate)
    {
        Unroll(image);
        const Gemm gemm{
            true,    false,        m_groupMaps,          m_groupWidth, m_pixels,     m_convolution.maps,
            m_width, m_groupWidth, m_convolution.groups, m_groupMaps,  m_groupWidth, m_groupMaps * m_groupWidth};
        Multiply(gemm, output, m_matrix, kernel, accumulate);
    }

private:
    void Unroll(const T* image)
    {
        std::fill_n(m_matrix, m_pixels * m_width, T{0});
        ForEachEntry([&](T& entry, size_t source) { entry = image[source]; });
    }

    void ForEachEntry(const auto& visit)
    {
        const size_t channels = m_convolution.channels;
        for (size_t output = 0; output < m_pixels; ++output)
            m_convolution.window.ForEachTap(output, [&](size_t tap, size_t pixel) {
                for (size_t channel = 0; channel < channels; ++channel)
                    visit(m_matrix[output * m_width + channel * m_taps + tap], pixel * channels + channel);
            });
    }

    const ir::Convolution& m_convolution;
    size_t m_pixels;
    size_t m_taps;
    size_t m_width;
    size_t m_groupWidth;
    size_t m_groupMaps;
    T* m_matrix;
};
} // namespace

std::unique_ptr<Kernel> MakePatchConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&convolution, &instruction]<typename T>(const KernelCall& call) {
        Patches<T> patches(convolution, *call.workspace);
        const auto offset = [](const ir::Type& type, size_t row) { return type.HasRows() ? row * type.RowSize() : 0; };
        const size_t rows = std::max(instruction.inputs[0].Rows(call.rows), instruction.inputs[1].Rows(call.rows));
        for (size_t row = 0; row < rows; ++row)
        {
            const T* first = call.Input<T>(0) + offset(instruction.inputs[0], row);
            const T* second = call.Input<T>(1) + offset(instruction.inputs[1], row);
            T* result = call.Output<T>() + offset(instruction.outputs[0], row);
            switch (convolution.computes)
            {
            case ir::ConvolutionPart::Output: patches.ComputeOutput(first, second, result); break;
            case ir::ConvolutionPart::Image: patches.ComputeImage(first, second, result); break;
            case ir::ConvolutionPart::Kernel: patches.ComputeKernel(first, second, result, row > 0); break;
            }
        }
    });
}
} // namespace lockstep::cpu
