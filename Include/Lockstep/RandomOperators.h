// Operators that draw random numbers. The numbers depend on the seed and on a sample's position since training began,
// so a sample gets the same numbers with any number of ranks.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// In training, zeroes each element with probability `dropoutRate`, and divides the others by 1 - `dropoutRate`. In
/// inference, gives the operand unchanged. The rate must be at least 0 and less than 1.
CNTK_API FunctionPtr Dropout(const Variable& operand, double dropoutRate,
                             unsigned long seed = SentinelValueForAutoSelectRandomSeed, const std::wstring& name = L"");

// These operators draw one tensor for each minibatch, which is the same on every rank. `shape` must be fully known.

/// Draws each element uniformly between `low` and `high`.
CNTK_API FunctionPtr UniformRandom(const NDShape& shape, DataType dataType, double low = 0.0, double high = 1.0,
                                   unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                   const std::wstring& name = L"");

/// Draws each element from a normal distribution whose standard deviation is `scale`.
CNTK_API FunctionPtr NormalRandom(const NDShape& shape, DataType dataType, double mean = 0.0, double scale = 1.0,
                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                  const std::wstring& name = L"");

/// Draws each element from a Gumbel distribution with the location `loc`.
CNTK_API FunctionPtr GumbelRandom(const NDShape& shape, DataType dataType, double loc = 0.0, double scale = 1.0,
                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                  const std::wstring& name = L"");

/// Gives each element the value 1 with probability `mean`, and otherwise 0.
CNTK_API FunctionPtr BernoulliRandom(const NDShape& shape, DataType dataType, double mean = 0.5,
                                     unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                     const std::wstring& name = L"");

// These operators take their shape, element type and dynamic axes from `operand`, and draw anew for each sample.

/// Draws each element uniformly between `low` and `high`.
CNTK_API FunctionPtr UniformRandomLike(const Variable& operand, double low = 0.0, double high = 1.0,
                                       unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                       const std::wstring& name = L"");

/// Draws each element from a normal distribution whose standard deviation is `scale`.
CNTK_API FunctionPtr NormalRandomLike(const Variable& operand, double mean = 0.0, double scale = 1.0,
                                      unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                      const std::wstring& name = L"");

/// Draws each element from a Gumbel distribution with the location `loc`.
CNTK_API FunctionPtr GumbelRandomLike(const Variable& operand, double loc = 0.0, double scale = 1.0,
                                      unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                      const std::wstring& name = L"");

/// Gives each element the value 1 with probability `mean`, and otherwise 0.
CNTK_API FunctionPtr BernoulliRandomLike(const Variable& operand, double mean = 0.5,
                                         unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                         const std::wstring& name = L"");

/// Draws `numSamples` classes in proportion to the weights in the vector `operand`. The result is classes x
/// `numSamples`, with a one-hot column for each draw. Without `allowDuplicates`, there must be fewer draws than
/// classes.
CNTK_API FunctionPtr RandomSample(const Variable& operand, size_t numSamples, bool allowDuplicates,
                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                  const std::wstring& name = L"");

/// Gives the number of times that RandomSample, with the same arguments, is expected to draw each class. Without
/// `allowDuplicates`, this is an estimate.
CNTK_API FunctionPtr RandomSampleInclusionFrequency(const Variable& operand, size_t numSamples, bool allowDuplicates,
                                                    unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                                    const std::wstring& name = L"");
} // namespace CNTK
