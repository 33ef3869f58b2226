// Cast, the constants that have the shape of an operand, and the stand-in for an operator of another runtime.
#include "Ops/Rules.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
void TakeNewType(const OpUse& use, size_t /*output*/, OutputTraits& traits)
{
    const int type = use.Attribute<int>(L"newDataType");
    for (const DataType known : {DataType::Float, DataType::Double, DataType::Float16})
        if (type == static_cast<int>(known))
        {
            traits.element = known;
            return;
        }
    use.Refuse("the new type must be Float, Double or Float16");
}

NDShape ConstantLikeShape(const OpUse& use)
{
    use.Attribute<double>(L"fillValue");
    return use.Shape(0);
}

NDShape EyeShape(const OpUse& use)
{
    const std::vector<Axis>& axes = use.operands[0].DynamicAxes();
    if (axes != Axis::UnknownDynamicAxes() &&
        (axes.size() + use.Shape(0).Rank() != 2 || std::ranges::any_of(axes, &Axis::IsSequenceAxis)))
        use.Refuse("the operand must have two static axes, or one and the batch axis");
    return use.Shape(0);
}

ir::Expr LowerEye(const Lowered& use)
{
    const ir::Expr column =
        use.result.HasRows() ? Arange(use, use.result.WithDims({})) : Coordinates(use.graph, use.result, 0);
    return IsEqual(column, Coordinates(use.graph, use.result, use.result.dims.size() - 1));
}

const Definition cast({.name = L"Cast",
                       .outputShape = OperandShape,
                       .lower = FirstInput,
                       .adjust = TakeNewType,
                       .fixesElementType = true});

const Definition constantLike({.name = L"ConstantOp",
                               .outputShape = ConstantLikeShape,
                               .lower = [](const Lowered& use) {
                                   return Literal(use, use.Attribute<double>(L"fillValue"));
                               }});

const Definition eyeLike({.name = L"EyeLikeOp", .outputShape = EyeShape, .lower = LowerEye, .crossesSamples = true});

const Definition proxy({.name = L"CustomProxyOp",
                        .operands = {0, SIZE_MAX},
                        .outputShape = [](const OpUse& use) { return use.Attribute<NDShape>(L"outputShape"); },
                        .lower = [](const Lowered& use) -> ir::Expr {
                            use.Refuse("it stands for an operator of another runtime, and cannot be evaluated");
                        },
                        .adjust =
                            [](const OpUse& use, size_t output, OutputTraits& traits) {
                                TakeNewType(use, output, traits);
                                traits.needsGradient = false;
                            }});
} // namespace

FunctionPtr Cast(const Variable& nodeInput, DataType outputType, const std::wstring& name)
{
    return Apply(L"Cast", {nodeInput}, AttributesOf(L"newDataType", static_cast<int>(outputType)), name);
}

FunctionPtr ConstantLike(const Variable& operand, double value, const std::wstring& name)
{
    return Apply(L"ConstantOp", {operand}, AttributesOf(L"fillValue", value), name);
}

FunctionPtr ZerosLike(const Variable& operand, const std::wstring& name)
{
    return ConstantLike(operand, 0, name);
}

FunctionPtr OnesLike(const Variable& operand, const std::wstring& name)
{
    return ConstantLike(operand, 1, name);
}

FunctionPtr EyeLike(const Variable& operand, bool isOutputSparse, const std::wstring& name)
{
    return Apply(L"EyeLikeOp", {operand}, AttributesOf(L"OutputSparse", isOutputSparse), name);
}

FunctionPtr CustomProxyOp(const std::vector<Variable>& operands, const std::wstring& customOp,
                          const NDShape& outputShape, DataType outputType, const std::wstring& name)
{
    return Apply(
        L"CustomProxyOp", operands,
        AttributesOf(L"customOp", customOp, L"outputShape", outputShape, L"newDataType", static_cast<int>(outputType)),
        name);
}
} // namespace CNTK
