// Filling the holes of a graph, and inferring what follows.
#include "Graph/BuiltInFunction.h"
#include "Graph/FlatGraph.h"
#include "Graph/Loops.h"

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
    std::erase(functions, root);
    functions.push_back(root);
    return functions;
}

// `guess` is Never outside a recurrence. Returns whether an output has changed.
bool InferAgain(CNTK::Function& function, Guess guess)
{
    std::vector<Variable>& outputs = Access::Outputs(function);
    std::vector<Variable> inferred;
    Access::InferOutputs(function, inferred);
    if (inferred.size() != outputs.size())
        ThrowLogicError("InferOutputs of {} gave {} outputs, and now gives {}", ToUtf8(function.OpName()),
                        outputs.size(), inferred.size());
    bool hasChanged = false;
    for (size_t i = 0; i < outputs.size(); ++i)
    {
        if (!outputs[i].IsOutput() || outputs[i].Owner())
        {
            outputs[i] = inferred[i];
            continue;
        }
        VariableFields& own = Access::Fields(outputs[i]);
        VariableFields& next = Access::Fields(inferred[i]);
        if (guess != Guess::Never && next.shape.IsUnknown())
        {
            next.shape = own.declaredShape;
            next.guess = guess;
        }
        hasChanged = hasChanged || !own.HasTypeOf(next);
        own.TakeTypeOf(next);
    }
    return hasChanged;
}

// A loop that only constants enter, such as a counter, is a constant too, and so takes their element type.
bool TypeAsConstant(const std::vector<FunctionPtr>& loop)
{
    const auto isTyped = [](const Variable& variable) { return variable.GetDataType() != DataType::Unknown; };
    if (std::ranges::all_of(loop, [&](const FunctionPtr& function) { return isTyped(Access::Outputs(*function)[0]); }))
        return false;
    for (const FunctionPtr& function : loop)
        for (const Variable& operand : Access::Operands(*function))
            if (!isTyped(operand) && std::ranges::count(loop, operand.Owner()) == 0)
                return false;
    for (const FunctionPtr& function : loop)
        for (const Variable& output : Access::Outputs(*function))
            Access::Fields(output).firmness = Firmness::Constant;
    return true;
}

// A type may have to go round a loop more than once.
void InferUntilSettled(const std::vector<FunctionPtr>& functions, const std::unordered_set<FunctionPtr>& looping)
{
    constexpr size_t mostPasses = 64;
    const auto isUnknown = [](const FunctionPtr& function) {
        return Access::Outputs(*function)[0].Shape().IsUnknown();
    };
    for (const Guess guess : {Guess::FromTensors, Guess::FromScalars})
    {
        for (size_t pass = 0;; ++pass)
        {
            FunctionPtr changed;
            for (const FunctionPtr& function : functions)
            {
                const bool loops = looping.contains(function);
                if (InferAgain(*function, loops ? guess : Guess::Never) && loops)
                    changed = function;
            }
            if (!changed)
                break;
            if (pass == mostPasses)
                ThrowInvalidArgument("the recurrence through {} gives it another shape at every step",
                                     Describe(*changed));
        }
        if (std::ranges::none_of(looping, isUnknown))
            return;
    }
}
} // namespace

void InferAgain(const FunctionPtr& root)
{
    const std::vector<FunctionPtr> functions = FunctionsWithRoot(root);
    std::unordered_set<FunctionPtr> looping;
    const std::vector<std::vector<FunctionPtr>> loops = LoopsAmong(functions);
    for (const std::vector<FunctionPtr>& loop : loops)
        looping.insert(loop.begin(), loop.end());
    try
    {
        InferUntilSettled(functions, looping);
    }
    catch (const std::invalid_argument&)
    {
        // A loop keeps passing round the axes and the type that it had before its operands changed.
        if (looping.empty())
            throw;
        for (const FunctionPtr& function : looping)
            for (const Variable& output : Access::Outputs(*function))
            {
                Access::Fields(output).dynamicAxes = Axis::UnknownDynamicAxes();
                Access::Fields(output).dataType = DataType::Unknown;
            }
        InferUntilSettled(functions, looping);
        for (const FunctionPtr& function : looping)
            if (const Variable& output = Access::Outputs(*function)[0];
                output.Shape().IsUnknown() || output.DynamicAxes() == Axis::UnknownDynamicAxes())
                throw;
    }
    for (const std::vector<FunctionPtr>& loop : loops)
        if (TypeAsConstant(loop))
            InferUntilSettled(functions, looping);
}
} // namespace lockstep

using namespace lockstep;

namespace CNTK
{
FunctionPtr Function::ReplacePlaceholders(const VariableMap& placeholderReplacements)
{
    const FunctionPtr self = IsComposite() ? shared_from_this() : RootFunction();
    const std::vector<FunctionPtr> functions = FunctionsWithRoot(self);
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
        if (replacement.IsOutput() && !placeholder.Shape().IsUnknown())
            Access::Fields(replacement).declaredShape = placeholder.Shape();
    }

    std::vector<std::vector<FunctionPtr>> loops;
    try
    {
        for (const auto& [operand, placeholder] : holes)
            *operand = placeholderReplacements.at(placeholder);
        loops = LoopsAmong(FunctionsWithRoot(self));
        if (!loops.empty())
            FlatGraph(self->Outputs()).Order(); // Refuses one without a delay.
        InferAgain(self);
    }
    catch (...)
    {
        for (const auto& [operand, placeholder] : holes)
            *operand = placeholder;
        InferAgain(self);
        throw;
    }
    // Blocks rebuild their operands when they are told, and a program's own function may throw.
    std::ranges::for_each(loops, OwnTogether);
    for (const FunctionPtr& function : functions)
        function->OnPlaceholdersReplaced(placeholderReplacements, replaced);
    std::ranges::for_each(loops, OwnTogether);
    return self;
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
