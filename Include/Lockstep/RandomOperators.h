// Operators that draw random numbers. The numbers depend on the seed and on a sample's position since training began,
// so a sample gets the same ones at any rank count.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// In training, zeroes each element with probability `dropoutRate` and scales the others up to keep the mean.
CNTK_API FunctionPtr Dropout(const Variable& operand, double dropoutRate,
                             unsigned long seed = SentinelValueForAutoSelectRandomSeed, const std::wstring& name = L"");

// One tensor for each minibatch, the same on every rank.

CNTK_API FunctionPtr UniformRandom(const NDShape& shape, DataType dataType, double low = 0.0, double high = 1.0,
                                   unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                   const std::wstring& name = L"");
CNTK_API FunctionPtr NormalRandom(const NDShape& shape, DataType dataType, double mean = 0.0, double scale = 1.0,
                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                  const std::wstring& name = L"");
CNTK_API FunctionPtr GumbelRandom(const NDShape& shape, DataType dataType, double loc = 0.0, double scale = 1.0,
                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                  const std::wstring& name = L"");
CNTK_API FunctionPtr BernoulliRandom(const NDShape& shape, DataType dataType, double mean = 0.5,
                                     unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                     const std::wstring& name = L"");

// With the shape, element type and dynamic axes of the operand.

CNTK_API FunctionPtr UniformRandomLike(const Variable& operand, double low = 0.0, double high = 1.0,
                                       unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                       const std::wstring& name = L"");
CNTK_API FunctionPtr NormalRandomLike(const Variable& operand, double mean = 0.0, double scale = 1.0,
                                      unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                      const std::wstring& name = L"");
CNTK_API FunctionPtr GumbelRandomLike(const Variable& operand, double loc = 0.0, double scale = 1.0,
                                      unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                      const std::wstring& name = L"");
CNTK_API FunctionPtr BernoulliRandomLike(const Variable& operand, double mean = 0.5,
                                         unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                         const std::wstring& name = L"");

/// Draws classes in proportion to a vector of weights. The result has a one-hot column for each draw.
CNTK_API FunctionPtr RandomSample(const Variable& operand, size_t numSamples, bool allowDuplicates,
                                  unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                  const std::wstring& name = L"");

/// How often RandomSample draws each class on average. Without duplicates this is an estimate.
CNTK_API FunctionPtr RandomSampleInclusionFrequency(const Variable& operand, size_t numSamples, bool allowDuplicates,
                                                    unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                                    const std::wstring& name = L"");
} // namespace CNTK
