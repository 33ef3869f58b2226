// A residual network with batch normalization, for small images.
#pragma once

#include <CNTKLibrary.h>

namespace resnet
{
using namespace CNTK;

inline FunctionPtr NormalizedConvolution(const Variable& input, size_t size, size_t maps, size_t stride)
{
    const size_t channels = input.Shape()[2];
    const Parameter kernel({size, size, channels, maps}, DataType::Float, HeNormalInitializer(1, -1, 2));
    const auto features = Convolution(kernel, input, {stride, stride, channels}, {true}, {true, true, false});

    const Parameter scale({maps}, 1.0F);
    const Parameter bias({maps}, 0.0F);
    const Constant runningMean({maps}, 0.0F);
    const Constant runningVariance({maps}, 0.0F);
    const auto runningCount = Constant::Scalar(0.0F);
    return BatchNormalization(features, scale, bias, runningMean, runningVariance, runningCount, /*spatial=*/true,
                              /*normalizationTimeConstant=*/1024);
}

inline FunctionPtr ResidualBlock(const Variable& input, size_t maps, size_t stride)
{
    const auto branch = NormalizedConvolution(ReLU(NormalizedConvolution(input, 3, maps, stride)), 3, maps, 1);
    if (stride == 1)
        return ReLU(Plus(branch, input));
    return ReLU(Plus(branch, NormalizedConvolution(input, 1, maps, stride)));
}

/// Three stages, each at half the size of the last and with twice the maps. It has 6 * blocksPerStage + 2 layers.
inline FunctionPtr Network(const Variable& pixels, size_t blocksPerStage, size_t classes)
{
    constexpr size_t firstMaps = 16;
    auto features = ReLU(NormalizedConvolution(ElementTimes(Constant::Scalar(1.0F / 255), pixels), 3, firstMaps, 1));
    for (size_t stage = 0; stage < 3; ++stage)
        for (size_t block = 0; block < blocksPerStage; ++block)
            features = ResidualBlock(features, firstMaps << stage, stage > 0 && block == 0 ? 2 : 1);

    const Variable pooled = Pooling(features, PoolingType::Average, NDShape::Unknown());
    const Parameter weights(NDShape{classes}.AppendShape(pooled.Shape()), DataType::Float, GlorotUniformInitializer());
    return Plus(Times(weights, pooled), Parameter({classes}, 0.0F), L"scores");
}
} // namespace resnet
