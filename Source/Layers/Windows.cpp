// Convolutions and poolings.
#include "Base/Errors.h"
#include "Layers/Weights.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK::Layers
{
namespace
{
// Extends a short list to one entry for each axis of the window, and appends `forChannels` for the channel axis.
template <typename T>
std::vector<T> ForEachAxis(const char* layer, const PerAxis<T>& setting, size_t rank, T forChannels)
{
    std::vector<T> values = setting.values;
    if (values.empty())
        ThrowInvalidArgument("{}: a list of strides, paddings or dilations is empty", layer);
    if (values.size() <= rank)
    {
        values.resize(rank, T{values.back()});
        values.push_back(forChannels);
    }
    return values;
}

struct WindowSettings
{
    WindowSettings(const char* layer, size_t rank, const auto& options)
        : strides(ForEachAxis<size_t>(layer, options.stride, rank, 1)),
          pad(ForEachAxis(layer, options.pad, rank, false)),
          lower(ForEachAxis<size_t>(layer, options.lowerPad, rank, 0)),
          upper(ForEachAxis<size_t>(layer, options.upperPad, rank, 0))
    {
        // As in BrainScript, `pad` overrides lowerPad and upperPad.
        isAutomatic = std::ranges::count(pad, true) != 0;
        for (size_t axis = 0; isAutomatic && axis < rank; ++axis)
            if (!pad[axis] && lower[axis] + upper[axis] != 0)
                ThrowInvalidArgument("{}: one axis cannot have `pad` while another has lowerPad or upperPad", layer);
        isAutomatic = isAutomatic || (std::ranges::max(lower) == 0 && std::ranges::max(upper) == 0);
    }

    NDShape strides;
    std::vector<bool> pad;
    std::vector<size_t> lower;
    std::vector<size_t> upper;
    bool isAutomatic;
};

Layer ConvolutionLayer(const char* layer, size_t channels, const NDShape& window, const auto& options, bool transpose,
                       const NDShape& outputShape)
{
    RequireSizes(layer, "the number of output channels", {channels});
    RequireSizes(layer, "each size of the window", window.Dimensions());
    const size_t rank = window.Rank();
    const WindowSettings settings(layer, rank, options);
    const NDShape dilation = ForEachAxis<size_t>(layer, options.dilation, rank, 1);
    const NDShape kernelShape = window.AppendShape(transpose ? NDShape{channels, NDShape::InferredDimension}
                                                             : NDShape{NDShape::InferredDimension, channels});
    // BrainScript scales a transposed kernel as if it were a dense layer's matrix.
    const ParameterInitializer init = transpose
                                          ? WithSeedAndRanks(options.init, options.seed)
                                          : WithSeedAndRanks(options.init, options.seed, -1, static_cast<int>(rank));
    return [=, weights = LayerWeights(options.name)](const Variable& x) {
        const Variable kernel = weights.Learned(L"W", kernelShape, x, init);
        FunctionPtr result = settings.isAutomatic
                                 ? Internal::Convolution(kernel, x, settings.strides, {true}, settings.pad, dilation,
                                                         transpose, outputShape, 1, 0)
                                 : Internal::Convolution(kernel, x, settings.strides, {true}, settings.lower,
                                                         settings.upper, dilation, transpose, outputShape, 1, 0);
        if (options.bias)
            result = Plus(result, weights.Learned(L"b", NDShape(rank, 1).AppendShape({channels}), x, options.initBias));
        return options.activation(result);
    };
}

Layer PoolingLayer(const char* layer, PoolingType type, const NDShape& window, const PoolingOptions& options)
{
    RequireSizes(layer, "each size of the window", window.Dimensions());
    if (window.IsUnknown())
        return [type](const Variable& x) { return Pooling(x, type, NDShape::Unknown()); };
    WindowSettings settings(layer, window.Rank(), options);

    // The entry for the channels is dropped: the input may have none, and Pooling does not pool them anyway.
    const size_t rank = std::max(window.Rank(), options.stride.values.size());
    settings.strides = settings.strides.SubShape(0, rank);
    return [=](const Variable& x) {
        const auto fitted = [&](auto list) {
            if (!x.Shape().IsUnknown())
                list.resize(std::min(list.size(), x.Shape().Rank()));
            return list;
        };
        return settings.isAutomatic ? Pooling(x, type, window, settings.strides, fitted(settings.pad),
                                              options.ceilOutDim, options.includePad)
                                    : Pooling(x, type, window, settings.strides, fitted(settings.lower),
                                              fitted(settings.upper), options.ceilOutDim, options.includePad);
    };
}
} // namespace

Layer Convolution(size_t outputChannels, const NDShape& window, const ConvolutionOptions& options)
{
    return ConvolutionLayer("Convolution", outputChannels, window, options, false, {0});
}

Layer ConvolutionTranspose(size_t outputChannels, const NDShape& window, const ConvolutionTransposeOptions& options)
{
    return ConvolutionLayer("ConvolutionTranspose", outputChannels, window, options, true,
                            options.outputShape.Rank() == 0 ? NDShape{0} : options.outputShape);
}

Layer MaxPooling(const NDShape& window, const PoolingOptions& options)
{
    return PoolingLayer("MaxPooling", PoolingType::Max, window, options);
}

Layer AveragePooling(const NDShape& window, const PoolingOptions& options)
{
    return PoolingLayer("AveragePooling", PoolingType::Average, window, options);
}
} // namespace CNTK::Layers
