#include "Backends/Cuda/CudnnDescriptors.h"

#include <fmt/format.h>

#include <climits>

namespace lockstep::cuda
{
namespace
{
using Ints = std::vector<int>;

template <typename Descriptor>
std::shared_ptr<Descriptor> Create(cudnnStatus_t (*create)(Descriptor**), cudnnStatus_t (*destroy)(Descriptor*))
{
    Descriptor* descriptor = nullptr;
    Check(create(&descriptor), "creating a cuDNN descriptor");
    return {descriptor, destroy};
}

// Returns the numbers in `leading`, followed by one field of every axis.
template <typename Field>
Ints Dimensions(std::initializer_list<size_t> leading, const ir::Window& window, Field ir::WindowAxis::* field)
{
    ir::Dims dims(leading);
    for (const ir::WindowAxis& axis : window.axes)
        dims.push_back(static_cast<size_t>(axis.*field));
    if (ir::Product(dims) > INT_MAX)
        throw std::invalid_argument(fmt::format("cuDNN takes at most {} elements in one sample or kernel, not {}",
                                                INT_MAX, fmt::join(dims, " x ")));
    return {dims.begin(), dims.end()};
}

int Rank(const Ints& dimensions)
{
    return static_cast<int>(dimensions.size());
}

cudnnPoolingMode_t ModeOf(ir::PoolKind kind)
{
    if (kind == ir::PoolKind::Max)
        return CUDNN_POOLING_MAX_DETERMINISTIC;
    return kind == ir::PoolKind::Average ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                         : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
}
} // namespace

const Library& CudnnLibrary()
{
    static const Library library("cuDNN 9", {"libcudnn.so.9"});
    return library;
}

void Check(cudnnStatus_t status, const char* call)
{
    if (status != CUDNN_STATUS_SUCCESS)
        throw std::runtime_error(
            fmt::format("{} failed: {}", call, LOCKSTEP_CUDNN_SYMBOL(cudnnGetErrorString)(status)));
}

CudnnDescriptors::CudnnDescriptors(const WindowCall& call, bool allowTf32)
{
    using Axis = ir::WindowAxis;
    const auto* convolves = std::get_if<ir::Convolution>(&call.operation);
    const auto* gradient = std::get_if<ir::PoolGradient>(&call.operation);
    const ir::Pool* pools = gradient ? &gradient->pool : std::get_if<ir::Pool>(&call.operation);
    const ir::Window& window = convolves ? convolves->window : pools->window;
    const cudnnDataType_t sums = call.element == DataType::Float ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
    const cudnnDataType_t type = call.isBFloat16 ? CUDNN_DATA_BFLOAT16 : sums;
    const cudnnTensorFormat_t format = call.isChannelsLast ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;

    // Whatever the format, cuDNN lists the dimensions as rows, channels, pixels.
    const auto tensor = [&](const Ints& dimensions) {
        auto descriptor = Create(LOCKSTEP_CUDNN_SYMBOL(cudnnCreateTensorDescriptor),
                                 LOCKSTEP_CUDNN_SYMBOL(cudnnDestroyTensorDescriptor));
        LOCKSTEP_CUDNN(cudnnSetTensorNdDescriptorEx, descriptor.get(), format, type, Rank(dimensions),
                       dimensions.data());
        return descriptor;
    };
    const Ints expected = Dimensions({call.rows, convolves ? convolves->maps : call.channels}, window, &Axis::output);
    image = tensor(Dimensions({call.rows, call.channels}, window, &Axis::input));
    output = tensor(expected);

    const Ints padding = Dimensions({}, window, &Axis::padding);
    const Ints strides = Dimensions({}, window, &Axis::stride);
    Ints derived(expected.size());
    if (convolves)
    {
        const Ints dimensions = Dimensions({convolves->maps, call.channels / convolves->groups}, window, &Axis::size);
        kernel = Create(LOCKSTEP_CUDNN_SYMBOL(cudnnCreateFilterDescriptor),
                        LOCKSTEP_CUDNN_SYMBOL(cudnnDestroyFilterDescriptor));
        LOCKSTEP_CUDNN(cudnnSetFilterNdDescriptor, kernel.get(), type, format, Rank(dimensions), dimensions.data());
        convolution = Create(LOCKSTEP_CUDNN_SYMBOL(cudnnCreateConvolutionDescriptor),
                             LOCKSTEP_CUDNN_SYMBOL(cudnnDestroyConvolutionDescriptor));
        LOCKSTEP_CUDNN(cudnnSetConvolutionNdDescriptor, convolution.get(), Rank(padding), padding.data(),
                       strides.data(), Dimensions({}, window, &Axis::dilation).data(), CUDNN_CROSS_CORRELATION, sums);
        LOCKSTEP_CUDNN(cudnnSetConvolutionGroupCount, convolution.get(), static_cast<int>(convolves->groups));
        // Unlike cuBLAS, cuDNN uses TF32 by default.
        LOCKSTEP_CUDNN(cudnnSetConvolutionMathType, convolution.get(),
                       call.isBFloat16                          ? CUDNN_TENSOR_OP_MATH
                       : allowTf32 || type == CUDNN_DATA_DOUBLE ? CUDNN_DEFAULT_MATH
                                                                : CUDNN_FMA_MATH);
        LOCKSTEP_CUDNN(cudnnGetConvolutionNdForwardOutputDim, convolution.get(), image.get(), kernel.get(),
                       Rank(derived), derived.data());
    }
    else
    {
        pooling = Create(LOCKSTEP_CUDNN_SYMBOL(cudnnCreatePoolingDescriptor),
                         LOCKSTEP_CUDNN_SYMBOL(cudnnDestroyPoolingDescriptor));
        LOCKSTEP_CUDNN(cudnnSetPoolingNdDescriptor, pooling.get(), ModeOf(pools->kind), CUDNN_NOT_PROPAGATE_NAN,
                       Rank(padding), Dimensions({}, window, &Axis::size).data(), padding.data(), strides.data());
        LOCKSTEP_CUDNN(cudnnGetPoolingNdForwardOutputDim, pooling.get(), image.get(), Rank(derived), derived.data());
    }
    if (derived != expected)
        throw std::logic_error(fmt::format("cuDNN makes an output of {} where {} is meant", fmt::join(derived, " x "),
                                           fmt::join(expected, " x ")));
}
} // namespace lockstep::cuda
