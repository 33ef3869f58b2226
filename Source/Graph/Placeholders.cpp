// Filling the holes of a graph, and inferring what follows.
#include "Graph/BuiltInFunction.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// A Combine owns no variable, so it is not among the functions of its outputs.
std::vector<FunctionPtr> FunctionsWithRoot(const FunctionPtr& graph)
{
    const FunctionPtr root = graph->RootFunction();
    std::vector<FunctionPtr> functions = FunctionsOf(root->Inputs());
    functions.push_back(root);
    return functions;
}

void InferAgain(CNTK::Function& function)
{
    std::vector<Variable>& outputs = Access::Outputs(function);
    std::vector<Variable> inferred;
    Access::InferOutputs(function, inferred);
    if (inferred.size() != outputs.size())
        ThrowLogicError("InferOutputs of {} gave {} outputs, and now gives {}", ToUtf8(function.OpName()),
                        outputs.size(), inferred.size());
    for (size_t i = 0; i < outputs.size(); ++i)
    {
        if (!outputs[i].IsOutput() || outputs[i].Owner())
            outputs[i] = inferred[i];
        else if (outputs[i] != inferred[i])
            Access::Fields(outputs[i]).TakeTypeOf(Access::Fields(inferred[i]));
    }
}
} // namespace

void InferAgain(const FunctionPtr& root)
{
    for (const FunctionPtr& function : FunctionsWithRoot(root))
        InferAgain(*function);
}
} // namespace lockstep

using namespace lockstep;

namespace CNTK
{
FunctionPtr Function::ReplacePlaceholders(const VariableMap& placeholderReplacements)
{
    const std::vector<FunctionPtr> functions = FunctionsWithRoot(shared_from_this());
    std::vector<std::pair<Variable*, Variable>> holes;
    std::unordered_set<Variable> replaced;
    for (const FunctionPtr& function : functions)
        for (Variable& operand : function->m_inputs)
            if (operand.IsPlaceholder() && placeholderReplacements.contains(operand))
            {
                holes.emplace_back(&operand, operand);
                replaced.insert(operand);
            }
    for (const auto& [placeholder, replacement] : placeholderReplacements)
    {
        if (!replaced.contains(placeholder))
            ThrowInvalidArgument("ReplacePlaceholders: {} is not a placeholder of {}", Describe(placeholder),
                                 Describe(*this));
        if (replacement.Shape().IsUnknown())
            LearnShape(replacement, placeholder.Shape());
    }

    try
    {
        for (const auto& [operand, placeholder] : holes)
            *operand = placeholderReplacements.at(placeholder);
        InferAgain(shared_from_this());
    }
    catch (...)
    {
        for (const auto& [operand, placeholder] : holes)
            *operand = placeholder;
        InferAgain(shared_from_this());
        throw;
    }
    for (const FunctionPtr& function : functions)
        function->OnPlaceholdersReplaced(placeholderReplacements, replaced);
    return shared_from_this();
}

FunctionPtr Function::ReplacePlaceholder(const Variable& placeholderReplacement)
{
    const std::vector<Variable> placeholders = Placeholders();
    if (placeholders.size() != 1)
        ThrowInvalidArgument("ReplacePlaceholder: {} has {} placeholders, not one: use ReplacePlaceholders",
                             Describe(*this), placeholders.size());
    return ReplacePlaceholders({{placeholders.front(), placeholderReplacement}});
}

void Function::OnPlaceholdersReplaced(const VariableMap& /*placeholderReplacements*/,
                                      std::unordered_set<Variable>& /*replacedPlaceholders*/)
{
}
} // namespace CNTK
