// Pooling runs in cuDNN if cuDNN accepts its geometry. The gradient of max pooling never does, because cuDNN does not
// specify which of several equal maxima gets the gradient.
#include "Backends/Gpu/Kernels.h"
#include "Backends/Gpu/WindowCalls.h"

#include <fmt/core.h>

namespace lockstep::gpu
{
namespace
{
constexpr const char* FoldWindow = R"(
struct Folded
{
    T value;
    long long largestPixel;
    T divisor;
};

// `image` points at one channel of one row.
inline Folded FoldWindow(const T* image, long long z, long long y, long long x)
{
    Folded folded{IsMax ? T(MinusInfinity()) : T(0), -1, 0};
    for (long long i = Z::First(z); i < Z::End(z); ++i)
        for (long long j = Y::First(y); j < Y::End(y); ++j)
            for (long long k = X::First(x); k < X::End(x); ++k)
            {
                const long long pixel = (i * Y::Input + j) * X::Input + k;
                const T value = image[pixel * Channels];
                folded.divisor += 1;
                if (!IsMax)
                    folded.value += value;
                else if (value > folded.value || folded.largestPixel < 0)
                    folded = {value, pixel, 0};
            }
    if (IsMax || CountsPadding)
        folded.divisor = IsMax ? 1 : Z::Size * Y::Size * X::Size;
    return folded;
}

constexpr long long Inputs = Z::Input * Y::Input * X::Input, Outputs = Z::Output * Y::Output * X::Output;
)";

constexpr const char* Forward = R"(
inline void Element(const Arguments& arguments, Index i)
{
    const long long channel = i % Channels, pixel = i / Channels % Outputs, row = i / Channels / Outputs;
    const Folded folded = FoldWindow(arguments.At(0) + row * Inputs * Channels + channel,
                                     pixel / X::Output / Y::Output, pixel / X::Output % Y::Output, pixel % X::Output);
    arguments.At(1)[i] = folded.value / folded.divisor;
}
)";

// Each pixel sums the gradients of the windows that cover it, so that no two threads write to the same element.
constexpr const char* Backward = R"(
inline void Element(const Arguments& arguments, Index i)
{
    const long long channel = i % Channels, pixel = i / Channels % Inputs, row = i / Channels / Inputs;
    const long long atZ = pixel / X::Input / Y::Input, atY = pixel / X::Input % Y::Input, atX = pixel % X::Input;
    T total = 0;
    for (long long z = Z::FirstOver(atZ); z < Z::EndOver(atZ); ++z)
        for (long long y = Y::FirstOver(atY); y < Y::EndOver(atY); ++y)
            for (long long x = X::FirstOver(atX); x < X::EndOver(atX); ++x)
            {
                const Folded folded = FoldWindow(arguments.At(0) + row * Inputs * Channels + channel, z, y, x);
                const long long output = row * Outputs + (z * Y::Output + y) * X::Output + x;
                if (!IsMax || folded.largestPixel == pixel)
                    total += arguments.At(1)[output * Channels + channel] / folded.divisor;
            }
    arguments.At(2)[i] = total;
}
)";

constexpr const char* LastWindow = R"(
// The last of the windows that have their maximum at a pixel, or -1.
inline long long LastWindowAt(const T* image, long long pixel)
{
    const long long atZ = pixel / X::Input / Y::Input, atY = pixel / X::Input % Y::Input, atX = pixel % X::Input;
    long long last = -1;
    for (long long z = Z::FirstOver(atZ); z < Z::EndOver(atZ); ++z)
        for (long long y = Y::FirstOver(atY); y < Y::EndOver(atY); ++y)
            for (long long x = X::FirstOver(atX); x < X::EndOver(atX); ++x)
                if (FoldWindow(image, z, y, x).largestPixel == pixel)
                    last = (z * Y::Output + y) * X::Output + x;
    return last;
}
)";

constexpr const char* Unpool = R"(
inline void Element(const Arguments& arguments, Index i)
{
    const long long channel = i % Channels, pixel = i / Channels % Inputs, row = i / Channels / Inputs;
    const long long window = LastWindowAt(arguments.At(0) + row * Inputs * Channels + channel, pixel);
    arguments.At(2)[i] = window < 0 ? T(0) : arguments.At(1)[(row * Outputs + window) * Channels + channel];
}
)";

constexpr const char* UnpoolGradient = R"(
inline void Element(const Arguments& arguments, Index i)
{
    const long long window = i / Channels % Outputs, start = i / Channels / Outputs * Inputs * Channels + i % Channels;
    const T* image = arguments.At(0) + start;
    const long long pixel =
        FoldWindow(image, window / X::Output / Y::Output, window / X::Output % Y::Output, window % X::Output).largestPixel;
    arguments.At(2)[i] = LastWindowAt(image, pixel) == window ? arguments.At(1)[start + pixel * Channels] : T(0);
}
)";

std::string Geometry(const ir::Pool& pool, size_t channels)
{
    std::string text = R"(
template <long long In, long long Out, long long Taps, long long Stride, long long Padding>
struct Axis
{
    static constexpr long long Input = In, Output = Out, Size = Taps;

    static long long Within(long long x, long long end) { return x < 0 ? 0 : x > end ? end : x; }

    // The pixels of a window, and the windows over a pixel.
    static long long First(long long window) { return Within(window * Stride - Padding, In); }
    static long long End(long long window) { return Within(window * Stride - Padding + Taps, In); }
    static long long FirstOver(long long pixel) { return Within((pixel + Padding - Taps + Stride) / Stride, Out); }
    static long long EndOver(long long pixel) { return Within((pixel + Padding + Stride) / Stride, Out); }
};
)";
    const ir::Window window = WithAtLeast(3, pool.window);
    for (size_t i = 0; i < 3; ++i)
    {
        const ir::WindowAxis& axis = window.axes[i];
        text += fmt::format("using {} = Axis<{}, {}, {}, {}, {}>;\n", "ZYX"[i], axis.input, axis.output, axis.size,
                            axis.stride, axis.padding);
    }
    return text +
           fmt::format("constexpr long long Channels = {};\nconstexpr bool IsMax = {}, CountsPadding = {};", channels,
                       pool.kind == ir::PoolKind::Max, pool.kind == ir::PoolKind::AverageWithPadding) +
           FoldWindow;
}

bool FitsCudnn(const ir::Pool& pool)
{
    return pool.window.axes.size() <= 2 && std::ranges::all_of(pool.window.axes, IsSymmetric);
}

template <typename Operation>
std::unique_ptr<Kernel> ThroughCudnn(const ir::Pool& pool, const Target& target)
{
    const std::vector<ir::Type>& inputs = target.instruction.inputs;
    const WindowCall call{inputs[0].element, 1, true, Operation{ir::Pool{pool.kind, WithAtLeast(2, pool.window)}},
                          inputs[0].dims.back()};
    const auto calls = std::make_shared<WindowCalls>(
        target.backend, call,
        std::array{inputs.front().RowSize(), inputs.back().RowSize(), target.instruction.outputs[0].RowSize()});
    return KernelFrom([calls, &inputs](const KernelCall& run) {
        calls->Run(inputs[0].Rows(run.rows), {run.inputs.front(), run.inputs.back(), run.outputs[0]}, nullptr);
    });
}
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Pool& pool, const Target& target)
{
    if (FitsCudnn(pool))
        return ThroughCudnn<ir::Pool>(pool, target);
    const ir::Type& type = target.instruction.outputs[0];
    return KernelOver(type, target, EachElement(type.element, 2, 0, Geometry(pool, type.dims.back()) + Forward));
}

std::unique_ptr<Kernel> MakeKernel(const ir::PoolGradient& gradient, const Target& target)
{
    if (FitsCudnn(gradient.pool) && gradient.pool.kind != ir::PoolKind::Max)
        return ThroughCudnn<ir::PoolGradient>(gradient.pool, target);
    const ir::Type& type = target.instruction.outputs[0];
    return KernelOver(type, target,
                      EachElement(type.element, 3, 0, Geometry(gradient.pool, type.dims.back()) + Backward));
}

std::unique_ptr<Kernel> MakeKernel(const ir::Unpool& unpool, const Target& target)
{
    const ir::Type& type = target.instruction.outputs[0];
    const std::string geometry = Geometry({ir::PoolKind::Max, unpool.window}, type.dims.back()) + LastWindow;
    return KernelOver(type, target,
                      EachElement(type.element, 3, 0, geometry + (unpool.isGradient ? UnpoolGradient : Unpool)));
}
} // namespace lockstep::gpu
