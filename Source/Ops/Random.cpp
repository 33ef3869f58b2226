#include "Lockstep/Operators.h"
#include "Ops/Broadcasting.h"
#include "Tensor/RandomViews.h"

#include <fmt/core.h>

#include <cmath>

using namespace lockstep;

namespace CNTK
{
namespace
{
NDShape DropoutShape(const OpUse& use)
{
    const double rate = use.Attribute<double>(L"dropoutRate");
    if (std::isnan(rate) || rate < 0 || rate >= 1)
        use.Refuse(fmt::format("the rate is {}, but must be at least 0 and less than 1", rate));
    return OperandShape(use);
}

ir::Expr LowerDropout(const Lowered& use)
{
    const ir::Expr x = use.inputs[0];
    const double rate = use.Attribute<double>(L"dropoutRate");
    if (!use.isTraining || rate == 0)
        return x;
    const ir::Expr uniform = x.graph->Add(
        {ir::Random{use.Attribute<size_t>(SeedAttribute)}, {use.context.Positions(use.result.layout).id}, use.result});
    return x * (ir::Map(ElementOp::GreaterEqual, {uniform, Number(x, rate)}) * Number(x, 1 / (1 - rate)));
}
} // namespace

FunctionPtr Dropout(const Variable& operand, double dropoutRate, unsigned long seed, const std::wstring& name)
{
    static const Definition op({OpCode::Dropout, {1}, DropoutShape, LowerDropout});
    Dictionary attributes;
    attributes.Add(L"dropoutRate", dropoutRate, SeedAttribute, size_t{ResolveSeed(seed)});
    return Apply(OpCode::Dropout, {operand}, std::move(attributes), name);
}
} // namespace CNTK
