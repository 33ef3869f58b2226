// Forward declarations, pointer aliases and CNTK's error helpers.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#define CNTK_API __attribute__((visibility("default")))

// The library's own types, which public classes hold but programs never see.
namespace lockstep
{
struct Access;
class BuiltInFunction;
class Evaluation;
struct FunctionImpl;
struct LearnerAdapter;
class PendingUpdate;
struct SampleOrigin;
class Storage;
struct TrainingLoop;
class TrainingStep;
struct VariableImpl;
} // namespace lockstep

namespace CNTK
{
class BackPropState;
class Dictionary;
class DistributedCommunicator;
class DistributedLearner;
class Evaluator;
class Function;
class Learner;
class MinibatchSource;
class NDArrayView;
class NDMask;
class ProgressWriter;
class QuantizedDistributedCommunicator;
class Trainer;
class TrainingSession;
class Value;

using BackPropStatePtr = std::shared_ptr<BackPropState>;
using DictionaryPtr = std::shared_ptr<Dictionary>;
using DistributedCommunicatorPtr = std::shared_ptr<DistributedCommunicator>;
using DistributedLearnerPtr = std::shared_ptr<DistributedLearner>;
using EvaluatorPtr = std::shared_ptr<Evaluator>;
using FunctionPtr = std::shared_ptr<Function>;
using LearnerPtr = std::shared_ptr<Learner>;
using MinibatchSourcePtr = std::shared_ptr<MinibatchSource>;
using NDArrayViewPtr = std::shared_ptr<NDArrayView>;
using NDMaskPtr = std::shared_ptr<NDMask>;
using ProgressWriterPtr = std::shared_ptr<ProgressWriter>;
using QuantizedDistributedCommunicatorPtr = std::shared_ptr<QuantizedDistributedCommunicator>;
using TrainerPtr = std::shared_ptr<Trainer>;
using TrainingSessionPtr = std::shared_ptr<TrainingSession>;
using ValuePtr = std::shared_ptr<Value>;

/// Pass this in place of a seed to take the next seed from Internal::GenerateRandomSeed.
constexpr unsigned long SentinelValueForAutoSelectRandomSeed = ULONG_MAX - 2;

/// Constructs a `T` from the arguments and returns a shared pointer to it, like std::make_shared.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeSharedObject(Arguments&&... arguments)
{
    // Not make_shared: classes with private constructors and destructors name this function as their friend.
    return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...), [](T* object) { delete object; });
}

/// Throws std::invalid_argument with a message formatted as by printf.
[[noreturn]] CNTK_API void InvalidArgument(const char* format, ...);

/// Throws std::runtime_error with a message formatted as by printf.
[[noreturn]] CNTK_API void RuntimeError(const char* format, ...);

/// Throws std::logic_error with a message formatted as by printf.
[[noreturn]] CNTK_API void LogicError(const char* format, ...);
} // namespace CNTK

#ifndef NOT_IMPLEMENTED
#define NOT_IMPLEMENTED                                                                                                \
    {                                                                                                                  \
        ::CNTK::LogicError("%s, at %s:%d, is not implemented", __func__, __FILE__, __LINE__);                          \
    }
#endif

namespace cntk = CNTK; // NOLINT(misc-unused-alias-decls): for programs
