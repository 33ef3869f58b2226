// Looking into a model file without the program that made it.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// Loads a model on the CPU as Function::Load does, but needs no user-defined function to be registered. Each of those
/// becomes a stand-in whose outputs have unknown shapes, so such a graph can be examined but not run.
CNTK_API FunctionPtr LoadForInspection(const std::wstring& filepath);

namespace Internal
{
/// A primitive operator that works element by element and has no attributes.
struct ElementwiseOperator
{
    std::wstring opName;       ///< What Function::OpName returns for it, such as "LogPlus".
    std::wstring functionName; ///< The function of namespace CNTK that applies it, such as "LogAddExp".
    size_t operandCount;       ///< How many operands that function takes.

    /// Does the same as that function.
    std::function<FunctionPtr(const std::vector<Variable>& operands, const std::wstring& name)> apply;
};

/// Lists these operators, sorted by `opName`, so that a front end such as BrainScript can offer all of them.
CNTK_API std::vector<ElementwiseOperator> ElementwiseOperators();
} // namespace Internal
} // namespace CNTK
