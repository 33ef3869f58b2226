// What lowering must know about a recurrence: the shape of its state, and whether it can run step by step.
#pragma once

#include "Execution/Lowering/LayoutBuilder.h"
#include "Graph/FlatGraph.h"

namespace lockstep
{
/// The shape of a value of `loop`, in which the sizes of the data have replaced the free dimensions.
NDShape ShapeInLoop(const FlatGraph& graph, const Component& loop, const FlatGraph::Value& value,
                    const std::function<NDShape(const FlatGraph::Value&)>& shapeFromOutside);

/// Throws unless each cycle of `graph` goes in one direction and looks at one step at a time.
/// `origins` maps each node of `graph` to the node of `flat` that it was lowered from.
void CheckRecurrences(const ir::Graph& graph, const LayoutBuilder& layouts, const FlatGraph& flat,
                      const std::vector<size_t>& origins);
} // namespace lockstep
