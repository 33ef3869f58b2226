// What the compiler is asked to compute.
#pragma once

#include "IR/Graph.h"

namespace lockstep::compiler
{
struct Program
{
    ir::Graph graph;
    size_t inputCount = 0;
    std::vector<ir::NodeId> outputs;

    /// Each root has a seed, which is the gradient that flows into it.
    std::vector<ir::NodeId> roots;
    std::vector<ir::NodeId> seeds;

    /// The inputs to differentiate by. Differentiate fills in their gradients.
    std::vector<ir::NodeId> leaves;
    std::vector<ir::NodeId> gradients;

    std::vector<size_t> tables;      ///< The leaves whose gradients may stay lists of rows.
    std::vector<size_t> lateLayouts; ///< Those whose row counts are not known before the plan runs.
};
} // namespace lockstep::compiler
