// A residual network with batch normalization, for small images.
#pragma once

#include <CNTKLibrary.h>
#include <Lockstep/Layers.h>

namespace resnet
{
using namespace CNTK;

inline FunctionPtr NormalizedConvolution(const Variable& input, size_t size, size_t maps, size_t stride)
{
    const auto features = Layers::Convolution(
        maps, {size, size}, {.stride = stride, .pad = true, .bias = false, .init = HeNormalInitializer()})(input);
    return Layers::BatchNormalization({.spatial = true, .normalizationTimeConstant = 1024})(features);
}

inline FunctionPtr ResidualBlock(const Variable& input, size_t maps, size_t stride)
{
    const auto branch = NormalizedConvolution(ReLU(NormalizedConvolution(input, 3, maps, stride)), 3, maps, 1);
    if (stride == 1)
        return ReLU(Plus(branch, input));
    return ReLU(Plus(branch, NormalizedConvolution(input, 1, maps, stride)));
}

/// Builds a network of 6 * blocksPerStage + 2 layers in three stages. Each stage has half the image size of the stage
/// before, and twice as many feature maps.
inline FunctionPtr Network(const Variable& pixels, size_t blocksPerStage, size_t classes)
{
    constexpr size_t firstMaps = 16;
    auto features = ReLU(NormalizedConvolution(ElementTimes(Constant::Scalar(1.0F / 255), pixels), 3, firstMaps, 1));
    for (size_t stage = 0; stage < 3; ++stage)
        for (size_t block = 0; block < blocksPerStage; ++block)
            features = ResidualBlock(features, firstMaps << stage, stage > 0 && block == 0 ? 2 : 1);

    return Layers::Dense(classes)(Layers::AveragePooling(NDShape::Unknown())(features), L"scores");
}
} // namespace resnet
