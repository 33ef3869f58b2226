// The registry of operators by name, and applying an operator to variables.
#pragma once

#include "Graph/Operator.h"

#include <functional>
#include <string_view>

namespace lockstep
{
/// A constant of this type at namespace scope registers an operator when the library is loaded.
struct Definition
{
    explicit Definition(const Operator& op);
    explicit Definition(const BlockOperator& op);
};

/// Throws if no operator has this name.
const Operator& OperatorNamed(std::wstring_view opName);

/// Null for the many blocks that need no definition.
const BlockOperator* FindBlockOperator(std::wstring_view opName);

/// Adds a use of an operator to the graph of its operands. The shape rule runs once all operands' shapes are known.
FunctionPtr Apply(std::wstring_view opName, std::vector<Variable> operands, Dictionary attributes,
                  const std::wstring& name);

/// Applies an operator that is made of others, as a block. `build` gets a placeholder for each operand, and returns
/// the body.
FunctionPtr ApplyBlock(const std::wstring& opName, const std::vector<Variable>& operands, Dictionary attributes,
                       const std::wstring& name, const std::function<FunctionPtr(const std::vector<Variable>&)>& build);
} // namespace lockstep
