// Walking a graph. These use a stack of their own, because an unrolled network can be deeper than the call stack.
#pragma once

#include "Graph/VariableFields.h"
#include "Lockstep/Function.h"

namespace lockstep
{
using CNTK::FunctionPtr;
using VariableMap = std::unordered_map<Variable, Variable>;

struct Walk
{
    const VariableMap* stopAt = nullptr; ///< Its keys count as leaves.
    bool pythonOrder = false;
};

/// Everything that `roots` depend on, and they themselves, without what is inside blocks. Each comes once, after its
/// operands, from left to right, except where the walk comes back round a recurrence.
std::vector<Variable> Dependencies(const std::vector<Variable>& roots, const Walk& walk = {});

/// The functions that compute `roots`, in the same order.
std::vector<FunctionPtr> FunctionsOf(const std::vector<Variable>& roots);

/// The same, with the functions inside each block before it.
std::vector<FunctionPtr> NestedFunctionsOf(const std::vector<Variable>& roots);

/// Throws unless each of `variables` is one of `graph`.
void RequireInGraph(const std::vector<Variable>& variables, const std::vector<Variable>& graph);

/// In an order that is the same in every run.
std::vector<Variable> Sorted(std::vector<Variable> variables);
std::vector<Variable> SortedKeys(const std::unordered_map<Variable, CNTK::ValuePtr>& values);
} // namespace lockstep
