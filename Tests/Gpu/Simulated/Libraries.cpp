#include "Libraries.h"

#include "Backends/Reference/Definitions.h"

#include <cblas.h>

#include <bit>

namespace simulated
{
using namespace lockstep;

namespace
{
float Widened(const void* memory, size_t index)
{
    return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(memory)[index]} << 16U);
}

uint16_t Narrowed(float number)
{
    const auto bits = std::bit_cast<uint32_t>(number);
    return static_cast<uint16_t>((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

void MultiplyWidened(ColumnMajorGemm gemm)
{
    const auto widen = [&](ColumnMajorGemm::Matrix& matrix, size_t columns) {
        std::vector<float> floats((gemm.batch - 1) * matrix.stride + columns * matrix.leading);
        for (size_t i = 0; i < floats.size(); ++i)
            floats[i] = Widened(matrix.memory, i);
        matrix.memory = floats.data();
        return floats;
    };
    const std::vector<float> a = widen(gemm.a, gemm.transposeA ? gemm.m : gemm.k);
    const std::vector<float> b = widen(gemm.b, gemm.transposeB ? gemm.k : gemm.n);
    gemm.hasBFloat16Operands = false;
    Multiply(gemm);
}

// A tensor of the IR, and where each of its elements is in cuDNN's memory.
struct Operand
{
    ir::Type type;
    size_t rows;
    bool swapsLastAxes; // Whether cuDNN stores the last two axes in the opposite order.

    size_t Size() const { return rows * type.RowSize(); }

    size_t Place(size_t i) const
    {
        const size_t outer = type.dims[type.dims.size() - 2];
        const size_t inner = type.dims.back();
        return swapsLastAxes ? i - i % (outer * inner) + i % inner * outer + i / inner % outer : i;
    }
};

// cuDNN computes the output size itself, so that size must agree with the one that the IR expects.
void CheckOutputSize(const ir::Window& window)
{
    for (const ir::WindowAxis& axis : window.axes)
        if (axis.padding < 0 || window.axes.size() < 2 ||
            axis.output !=
                1 + (axis.input + 2 * static_cast<size_t>(axis.padding) - (axis.size - 1) * axis.dilation - 1) /
                        axis.stride)
            throw std::logic_error("a window does not have the form that cuDNN takes");
}

// Returns the call's two operands, followed by its result.
std::array<Operand, 3> OperandsOf(const WindowCall& call)
{
    const auto* convolution = std::get_if<ir::Convolution>(&call.operation);
    const auto* gradient = std::get_if<ir::PoolGradient>(&call.operation);
    const ir::Window& window =
        convolution ? convolution->window : (gradient ? gradient->pool : std::get<ir::Pool>(call.operation)).window;
    CheckOutputSize(window);
    const Operand image{{call.element, {window.Inputs(), call.channels}, 0}, call.rows, !call.isChannelsLast};
    const Operand output{{call.element, {window.Outputs(), convolution ? convolution->maps : call.channels}, 0},
                         call.rows,
                         !call.isChannelsLast};
    if (!convolution)
        return gradient ? std::array{image, output, image} : std::array{image, image, output};

    const Operand kernel{{call.element, {convolution->maps, call.channels / convolution->groups, window.Taps()}},
                         1,
                         call.isChannelsLast};
    if (convolution->computes == ir::ConvolutionPart::Output)
        return {image, kernel, output};
    return convolution->computes == ir::ConvolutionPart::Image ? std::array{kernel, output, image}
                                                               : std::array{image, output, kernel};
}
} // namespace

void Multiply(const ColumnMajorGemm& gemm)
{
    if (gemm.batch > 1 && gemm.c.stride < gemm.m * gemm.n)
        throw std::logic_error("the results of a batched product overlap");
    if (gemm.hasBFloat16Operands)
        return MultiplyWidened(gemm);
    WithElementType(gemm.element, [&]<typename T> {
        const auto call = [] {
            if constexpr (std::is_same_v<T, float>)
                return cblas_sgemm;
            else
                return cblas_dgemm;
        }();
        const auto narrow = [](size_t size) { return static_cast<blasint>(size); };
        for (size_t i = 0; i < gemm.batch; ++i)
        {
            const auto at = [&](const ColumnMajorGemm::Matrix& matrix) {
                return static_cast<T*>(matrix.memory) + i * matrix.stride;
            };
            call(CblasColMajor, gemm.transposeA ? CblasTrans : CblasNoTrans,
                 gemm.transposeB ? CblasTrans : CblasNoTrans, narrow(gemm.m), narrow(gemm.n), narrow(gemm.k), 1,
                 at(gemm.a), narrow(gemm.a.leading), at(gemm.b), narrow(gemm.b.leading), static_cast<T>(gemm.beta),
                 at(gemm.c), narrow(gemm.c.leading));
        }
    });
}

void Slide(const WindowCall& call, const void* first, const void* second, void* result, bool accumulate)
{
    const std::array<Operand, 3> operands = OperandsOf(call);
    WithElementType(call.element, [&]<typename T> {
        const auto read = [&](const Operand& operand, const void* memory) {
            reference::Tensor tensor{operand.type, operand.rows, std::vector<double>(operand.Size())};
            for (size_t i = 0; memory && i < operand.Size(); ++i)
                tensor.elements[i] = call.isBFloat16 ? Widened(memory, operand.Place(i))
                                                     : static_cast<const T*>(memory)[operand.Place(i)];
            return tensor;
        };
        reference::Operands tensors{{read(operands[0], first), read(operands[1], second)},
                                    {read(operands[2], accumulate ? result : nullptr)},
                                    {}};
        std::visit([&](const auto& operation) { reference::Define(operation, tensors); }, call.operation);
        for (size_t i = 0; i < operands[2].Size(); ++i)
            if (call.isBFloat16)
                static_cast<uint16_t*>(result)[operands[2].Place(i)] =
                    Narrowed(static_cast<float>(tensors.outputs[0].elements[i]));
            else
                static_cast<T*>(result)[operands[2].Place(i)] = static_cast<T>(tensors.outputs[0].elements[i]);
    });
}
} // namespace simulated
