// Training curves for TensorBoard. CNTKLibrary.h does not include this header.
#pragma once

#include "Lockstep/Progress.h"

namespace CNTK
{
/// The options of CreateTensorBoardProgressWriter.
struct TensorBoardProgressOptions
{
    /// The name of the curves of the evaluation function.
    std::wstring metricName = L"metric";

    /// The number of minibatches between two points of the curves under `minibatch/`. It must be at least 1.
    size_t frequency = 100;

    /// The model whose graph TensorBoard is to show, or null.
    FunctionPtr model{};
};

/// Creates a writer that draws curves for `tensorboard --logdir DIR`, on rank 0 only. `minibatch/loss` and
/// `minibatch/metric` get a point every `frequency` minibatches, `training/loss` and `training/metric` one for each
/// training summary, and `test/metric` one for each validation or test. The learners' rates go under `learner/`. The
/// step of every point is the number of training minibatches so far.
CNTK_API ProgressWriterPtr CreateTensorBoardProgressWriter(const std::wstring& dir,
                                                           const TensorBoardProgressOptions& options = {});
} // namespace CNTK
