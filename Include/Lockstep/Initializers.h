// Initializers, which give a parameter its first value. With the same seed, they give the same weights as CNTK's. A
// `scale` must be positive.
#pragma once

#include "Lockstep/Dictionary.h"

namespace CNTK
{
/// Describes how to fill a parameter. Pass it to the constructor of Parameter.
using ParameterInitializer = Dictionary;

/// Leaves an initializer's rank unset, so that a layer, RandomInitializerWithRank or the default below decides it.
constexpr int SentinelValueForInferParamInitRank = INT_MAX;

/// The default factor on the range or the standard deviation.
constexpr int DefaultParamInitScale = 1;

/// The output rank that is used if it is left unset.
constexpr int DefaultParamInitOutputRank = 1;

/// The filter rank that is used if it is left unset.
constexpr int DefaultParamInitFilterRank = 0;

/// Sets every element to `value`.
CNTK_API ParameterInitializer ConstantInitializer(double value = 0.0);

/// Draws uniformly from [-scale, scale).
CNTK_API ParameterInitializer UniformInitializer(double scale,
                                                 unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Draws from a normal distribution with mean 0 and standard deviation `scale`, and redraws values beyond 2 * `scale`.
CNTK_API ParameterInitializer TruncatedNormalInitializer(double scale = DefaultParamInitScale,
                                                         unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Draws from a normal distribution with mean 0 and standard deviation `scale`. The ranks have no effect.
CNTK_API ParameterInitializer NormalInitializer(double scale, int outputRank = SentinelValueForInferParamInitRank,
                                                int filterRank = SentinelValueForInferParamInitRank,
                                                unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Draws uniformly within +/- scale * sqrt(3 / fanIn).
///
/// Here and below, the ranks divide the parameter's axes to give the fans. The first `filterRank` axes are a
/// convolution's window. The next `outputRank` axes are the outputs or, if it is negative, the last axes are. The other
/// axes are the inputs. Both fans include the window's size. A 2-D convolution takes an `outputRank` of -1 and a
/// `filterRank` of 2.
CNTK_API ParameterInitializer XavierInitializer(double scale = DefaultParamInitScale,
                                                int outputRank = SentinelValueForInferParamInitRank,
                                                int filterRank = SentinelValueForInferParamInitRank,
                                                unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Draws uniformly within +/- scale * sqrt(6 / (fanIn + fanOut)).
CNTK_API ParameterInitializer GlorotUniformInitializer(double scale = DefaultParamInitScale,
                                                       int outputRank = SentinelValueForInferParamInitRank,
                                                       int filterRank = SentinelValueForInferParamInitRank,
                                                       unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Draws from a normal distribution with mean 0 and standard deviation scale * sqrt(2 / (fanIn + fanOut)).
CNTK_API ParameterInitializer GlorotNormalInitializer(double scale = DefaultParamInitScale,
                                                      int outputRank = SentinelValueForInferParamInitRank,
                                                      int filterRank = SentinelValueForInferParamInitRank,
                                                      unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Draws uniformly within +/- scale * sqrt(6 / fanIn).
CNTK_API ParameterInitializer HeUniformInitializer(double scale = DefaultParamInitScale,
                                                   int outputRank = SentinelValueForInferParamInitRank,
                                                   int filterRank = SentinelValueForInferParamInitRank,
                                                   unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Draws from a normal distribution with mean 0 and standard deviation scale * sqrt(2 / fanIn).
CNTK_API ParameterInitializer HeNormalInitializer(double scale = DefaultParamInitScale,
                                                  int outputRank = SentinelValueForInferParamInitRank,
                                                  int filterRank = SentinelValueForInferParamInitRank,
                                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed);

/// Gives the kernel with which ConvolutionTranspose upsamples each channel by bilinear interpolation. The two sizes
/// must be equal, and the parameter's shape must be size x size x channels x channels.
CNTK_API ParameterInitializer BilinearInitializer(size_t kernelWidth, size_t kernelHeight);

/// Returns a copy of `initializer` with its unset ranks filled in. Throws std::invalid_argument if a rank is already
/// set to another value.
CNTK_API ParameterInitializer RandomInitializerWithRank(const ParameterInitializer& initializer, int outputRank,
                                                        int filterRank);
} // namespace CNTK
