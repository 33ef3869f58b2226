// What a trainer derives from its loss and its metric.
#pragma once

#include "Lockstep/Trainer.h"

namespace lockstep
{
/// The variable whose samples an average is over. These follow CNTK for a function without dynamic axes: a loss counts
/// the nearest variable that has some, and a metric counts its first operand.
CNTK::Variable SamplesOfLoss(const CNTK::FunctionPtr& loss);
CNTK::Variable SamplesOfMetric(const CNTK::FunctionPtr& metric);

/// The model, the loss, the metric and their sums, combined as in CNTK's checkpoints.
CNTK::FunctionPtr CheckpointGraph(const CNTK::Trainer& trainer);
} // namespace lockstep
