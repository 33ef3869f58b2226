// What a trainer derives from its loss and its metric.
#pragma once

#include "Lockstep/Trainer.h"

namespace lockstep
{
/// These return the variable whose samples an average is taken over. For a function without dynamic axes they follow
/// CNTK: a loss counts the nearest variable that has dynamic axes, and a metric counts its first operand.
CNTK::Variable SamplesOfLoss(const CNTK::FunctionPtr& loss);
CNTK::Variable SamplesOfMetric(const CNTK::FunctionPtr& metric);

/// Combines the model, the loss, the metric and their sums into the graph that CNTK saves in a checkpoint.
CNTK::FunctionPtr CheckpointGraph(const CNTK::Trainer& trainer);
} // namespace lockstep
