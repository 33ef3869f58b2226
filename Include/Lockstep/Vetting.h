// Checks of a function, a learner, a minibatch source or a communicator that you have written, for your own tests.
// `lockstep commit` makes the same checks on a whole program. CNTKLibrary.h does not include this header.
#pragma once

#include "Lockstep/Function.h"
#include "Lockstep/Learners.h"
#include "Lockstep/MinibatchSource.h"
#include "Lockstep/Workers.h"

#include <functional>
#include <string>

namespace CNTK
{
/// How a check has ended.
enum class Verdict
{
    Passed,    ///< The check was made, and found nothing wrong.
    Unchecked, ///< The check could not decide, for example because a function gives random results.
    Failed,    ///< The check has found a fault. An exception from the code that is checked counts as one.
};

/// The result of a check.
struct Finding
{
    Verdict verdict = Verdict::Unchecked; ///< How the check has ended.
    std::string message; ///< Says what was checked, or why it could not be, or what is wrong and how to fix it.

    /// Returns whether the check has passed, so that a test can assert the result.
    explicit operator bool() const { return verdict == Verdict::Passed; }
};

/// The options of VetGradient.
struct GradientVettingOptions
{
    /// The relative difference that is allowed besides the error of the finite difference. 0 means 2e-3 in float, and
    /// 1e-5 in double.
    double tolerance = 0;

    /// The most elements of each input that are tried. Fewer are tried if the function is large or slow.
    size_t elements = 256;

    /// Chooses the elements, and the gradients that are given to Backward.
    size_t seed = 0;
};

/// Compares the gradients that `function` computes at `arguments` with finite differences, for each parameter and for
/// each dense input that needs a gradient. An element is left out if it lies at a kink, or if rounding hides its
/// effect. The parameters and constants have their old values afterwards. Throws std::invalid_argument if `function`
/// is null or an argument has no value.
CNTK_API Finding VetGradient(const FunctionPtr& function, const std::unordered_map<Variable, ValuePtr>& arguments,
                             const GradientVettingOptions& options = {},
                             const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());

/// Checks that a learner continues exactly after a resume. One learner makes 11 updates with made-up gradients, saves a
/// checkpoint and makes 13 more. A second learner restores that checkpoint, and must repeat those 13 bit for bit.
/// `makeLearner` must return a new learner each time, whose parameters have the same shapes. The parameters have their
/// old values afterwards.
CNTK_API Finding VetLearner(const std::function<LearnerPtr()>& makeLearner);

/// Checks that the shares of `workers` workers together hold each sequence of each minibatch exactly once. `makeSource`
/// must return a new source each time: one is read whole, and one for each worker. Each is read for two sweeps, or less
/// if the data is large.
CNTK_API Finding VetSourceShares(const std::function<MinibatchSourcePtr()>& makeSource, size_t minibatchSize,
                                 size_t workers = 3);

/// Checks that a new source, which is given a state from GetCheckpointState, continues with the same minibatches as the
/// source that saved the state. It tries several states, and also goes back to earlier ones.
CNTK_API Finding VetSourceRestore(const std::function<MinibatchSourcePtr()>& makeSource, size_t minibatchSize);

/// Checks a communicator against the contract in Workers.h, with tensors on `device`. Every rank of the communicator
/// must call it, for example inside RunWorkers, and gets the finding about its own results. An optional function that
/// throws std::logic_error counts as not implemented. If a collective never returns, neither does this function.
CNTK_API Finding VetCommunicator(const DistributedCommunicatorPtr& communicator,
                                 const DeviceDescriptor& device = DeviceDescriptor::CPUDevice());
} // namespace CNTK
