// The input to the compiler: a graph, and the outputs and gradients to compute from it.
#pragma once

#include "IR/Graph.h"

namespace lockstep::compiler
{
struct Program
{
    ir::Graph graph;
    size_t inputCount = 0;
    std::vector<ir::NodeId> outputs;

    /// The backward pass starts at the roots. Each root has a seed, which is the gradient that flows into it.
    std::vector<ir::NodeId> roots;
    std::vector<ir::NodeId> seeds;

    /// The leaves are the inputs whose gradients are wanted. Differentiate fills in `gradients`, one for each leaf.
    std::vector<ir::NodeId> leaves;
    std::vector<ir::NodeId> gradients;

    std::vector<size_t> tables;      ///< The indices of the leaves whose gradients may be kept as lists of rows.
    std::vector<size_t> lateLayouts; ///< The layouts whose row counts are known only while the plan runs.
};
} // namespace lockstep::compiler
