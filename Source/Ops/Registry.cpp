#include "Ops/Registry.h"

#include "Graph/BlockFunction.h"
#include "Graph/PrimitiveFunction.h"
#include "Lockstep/Inspection.h"

#include <map>

namespace lockstep
{
namespace
{
// The table is never destroyed, because a program's static objects may use operators while the process exits.
template <typename Entry>
std::map<std::wstring_view, Entry>& Registered()
{
    static auto* const table = new std::map<std::wstring_view, Entry>();
    return *table;
}

template <typename Entry>
void Register(const Entry& entry)
{
    if (!Registered<Entry>().emplace(entry.name, entry).second)
        ThrowLogicError("the operator {} is defined twice", ToUtf8(entry.name));
}

const Definition combine(CombineOperator);
} // namespace

Definition::Definition(const Operator& op)
{
    Register(op);
}

Definition::Definition(const BlockOperator& op)
{
    Register(op);
}

const Operator& OperatorNamed(std::wstring_view opName)
{
    const auto found = Registered<Operator>().find(opName);
    if (found == Registered<Operator>().end())
        ThrowRuntimeError("this version of Lockstep has no operator named '{:.80}'", ToUtf8(opName));
    return found->second;
}

const BlockOperator* FindBlockOperator(std::wstring_view opName)
{
    const auto found = Registered<BlockOperator>().find(opName);
    return found == Registered<BlockOperator>().end() ? nullptr : &found->second;
}

FunctionPtr Apply(std::wstring_view opName, std::vector<Variable> operands, Dictionary attributes,
                  const std::wstring& name)
{
    // If one of two operands has a value for each sequence and the other a value for each step, CNTK inserts a node
    // that broadcasts the former over the steps. Saved models contain that node.
    const Operator& op = OperatorNamed(opName);
    for (size_t i = 0; !op.mixesAxes && op.operands.most == 2 && operands.size() == 2 && i < 2; ++i)
        if (operands[i].DynamicAxes().size() == 1 && operands[i].HasBatchAxis() &&
            operands[1 - i].DynamicAxes().size() == 2)
            operands[i] = Apply(L"ReconcileDynamicAxis", {operands[i], operands[1 - i]}, {}, L"");
    return AsComposite(std::make_shared<PrimitiveFunction>(op, std::move(operands), std::move(attributes), name), name);
}

FunctionPtr ApplyBlock(const std::wstring& opName, const std::vector<Variable>& operands, Dictionary attributes,
                       const std::wstring& name, const std::function<FunctionPtr(const std::vector<Variable>&)>& build)
{
    std::vector<Variable> placeholders;
    BlockFunction::Arguments arguments;
    for (const Variable& operand : operands)
        arguments.emplace_back(placeholders.emplace_back(PlaceholderFor(operand)), operand);
    return AsComposite(std::make_shared<BlockFunction>(build(placeholders), arguments, std::move(attributes), opName,
                                                       name, FindBlockOperator(opName)),
                       name);
}
} // namespace lockstep

std::vector<CNTK::Internal::ElementwiseOperator> CNTK::Internal::ElementwiseOperators()
{
    using namespace lockstep;
    std::vector<ElementwiseOperator> operators;
    for (const auto& entry : Registered<Operator>())
        if (const Operator& op = entry.second; op.elementwiseFunction)
            operators.push_back(
                {op.name, op.elementwiseFunction, op.operands.least,
                 [&op](const auto& operands, const auto& name) { return Apply(op.name, operands, {}, name); }});
    return operators;
}
