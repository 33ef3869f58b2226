// Recipes for a parameter's first value. A given seed yields CNTK's weights.
#pragma once

#include "Lockstep/Dictionary.h"

namespace CNTK
{
using ParameterInitializer = Dictionary;

constexpr int SentinelValueForInferParamInitRank = INT_MAX;
constexpr int DefaultParamInitScale = 1;
constexpr int DefaultParamInitOutputRank = 1;
constexpr int DefaultParamInitFilterRank = 0;

CNTK_API ParameterInitializer ConstantInitializer(double value = 0.0);

/// Uniform in [-scale, scale).
CNTK_API ParameterInitializer UniformInitializer(double scale,
                                                 unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Normal with deviation `scale`, drawn again when beyond two deviations.
CNTK_API ParameterInitializer TruncatedNormalInitializer(double scale = DefaultParamInitScale,
                                                         unsigned long seed = SentinelValueForAutoSelectRandomSeed);

CNTK_API ParameterInitializer NormalInitializer(double scale, int outputRank = SentinelValueForInferParamInitRank,
                                                int filterRank = SentinelValueForInferParamInitRank,
                                                unsigned long seed = SentinelValueForAutoSelectRandomSeed);

// These scale by fan-in and fan-out. The first `filterRank` axes are a convolution's window. The next `outputRank`
// axes are outputs or, if it is negative, the last ones are: a 2-D convolution takes -1 and 2.
CNTK_API ParameterInitializer XavierInitializer(double scale = DefaultParamInitScale,
                                                int outputRank = SentinelValueForInferParamInitRank,
                                                int filterRank = SentinelValueForInferParamInitRank,
                                                unsigned long seed = SentinelValueForAutoSelectRandomSeed);
CNTK_API ParameterInitializer GlorotUniformInitializer(double scale = DefaultParamInitScale,
                                                       int outputRank = SentinelValueForInferParamInitRank,
                                                       int filterRank = SentinelValueForInferParamInitRank,
                                                       unsigned long seed = SentinelValueForAutoSelectRandomSeed);
CNTK_API ParameterInitializer GlorotNormalInitializer(double scale = DefaultParamInitScale,
                                                      int outputRank = SentinelValueForInferParamInitRank,
                                                      int filterRank = SentinelValueForInferParamInitRank,
                                                      unsigned long seed = SentinelValueForAutoSelectRandomSeed);
CNTK_API ParameterInitializer HeUniformInitializer(double scale = DefaultParamInitScale,
                                                   int outputRank = SentinelValueForInferParamInitRank,
                                                   int filterRank = SentinelValueForInferParamInitRank,
                                                   unsigned long seed = SentinelValueForAutoSelectRandomSeed);
CNTK_API ParameterInitializer HeNormalInitializer(double scale = DefaultParamInitScale,
                                                  int outputRank = SentinelValueForInferParamInitRank,
                                                  int filterRank = SentinelValueForInferParamInitRank,
                                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// The kernel that upsamples each channel by bilinear interpolation.
CNTK_API ParameterInitializer BilinearInitializer(size_t kernelWidth, size_t kernelHeight);

/// Fills in the ranks of an initializer that left them open.
CNTK_API ParameterInitializer RandomInitializerWithRank(const ParameterInitializer& initializer, int outputRank,
                                                        int filterRank);
} // namespace CNTK
