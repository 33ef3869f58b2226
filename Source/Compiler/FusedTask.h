// What can be part of one pass over memory, and the task for a group of such nodes.
#pragma once

#include "Compiler/Passes.h"

#include <set>

namespace lockstep::compiler
{
/// If the node is a plain slice, the part of its operand that it takes.
std::optional<ir::Strip> StripTaken(const ir::Graph& graph, ir::NodeId id);

/// Whether the node puts several values of one type side by side, and nothing else.
bool JoinsEqualParts(const ir::Graph& graph, ir::NodeId id);

/// The members are elementwise ops, splices that join them, and perhaps a reduction. The `wanted` ones are stored.
Task FusedTask(const ir::Graph& graph, const ir::Type& space, const std::set<ir::NodeId>& members,
               const std::set<ir::NodeId>& wanted, bool readsSlicesInPlace);
} // namespace lockstep::compiler
