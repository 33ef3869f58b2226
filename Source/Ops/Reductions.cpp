#include "Ops/Sequences/Sequences.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
using Axes = std::vector<Axis>;

bool CoversStaticAxes(const Axis& axis)
{
    return axis == Axis::AllStaticAxes() || axis == Axis::AllAxes();
}

bool CoversBatch(const Axis& axis)
{
    return axis == Axis::DefaultBatchAxis() || axis == Axis::AllAxes();
}

Axes AxesOf(const OpUse& use)
{
    return use.attributes.Contains(L"axisVec") ? ListAttribute<Axis>(use, L"axisVec")
                                               : Axes{use.Attribute<Axis>(L"axis")};
}

void CheckSequenceAxis(const OpUse& use, const Axis& axis)
{
    RequireSequenceAxis(use, 0);
    if (axis != Axis::OperandSequenceAxis() && axis != use.operands[0].DynamicAxes()[0])
        use.Refuse(fmt::format("it has no {}", Describe(axis)));
    if (use.Attribute<std::wstring>(L"reductionOpName") != L"Sum")
        use.Refuse("only a sum goes along a sequence axis in this form: give the axis in a list");
}

// For each static axis, whether it is reduced.
std::vector<bool> ReducedAxes(const OpUse& use)
{
    std::vector<bool> isReduced(use.Shape(0).Rank());
    const Axes& dynamicAxes = use.operands[0].DynamicAxes();
    for (const Axis& axis : AxesOf(use))
    {
        if (CoversStaticAxes(axis))
            isReduced.assign(isReduced.size(), true);
        else if (axis.IsSequenceAxis())
            CheckSequenceAxis(use, axis);
        else if (axis != Axis::DefaultBatchAxis())
            isReduced[ExistingAxis(use, axis, isReduced.size())] = true;
        else if (dynamicAxes != Axes{axis} && dynamicAxes != Axis::UnknownDynamicAxes())
            use.Refuse("to be reduced along the batch axis, the operand must have that dynamic axis and no other");
    }
    return isReduced;
}

NDShape ReducedShape(const OpUse& use, bool keepsAxes)
{
    const std::vector<bool> isReduced = ReducedAxes(use);
    std::vector<size_t> dimensions;
    for (size_t axis = 0; axis < isReduced.size(); ++axis)
        if (keepsAxes || !isReduced[axis])
            dimensions.push_back(isReduced[axis] ? 1 : use.Shape(0)[axis]);
    return dimensions;
}

ir::Expr MeanTo(ir::Expr x, const ir::Type& type)
{
    const size_t terms = x.GetType().RowSize() / type.RowSize();
    const ir::Expr count = Number(x, static_cast<double>(terms));
    return SumTo(x, type) / (type.layout == x.GetType().layout ? count : count * RowsOf(x));
}

// The reduced axes are adjacent, so one running index counts through them.
ir::Expr ArgmaxTo(ir::Expr x, const ir::Type& type)
{
    ir::Type indices = x.GetType();
    std::ranges::transform(indices.dims, type.dims, indices.dims.begin(), std::divides());
    if (type.HasRows())
        indices.layout = ir::NoLayout;
    return IndexOfLargest(x, x.graph->Add({ir::Iota{}, {}, indices}), type);
}

using Reduction = ir::Expr (*)(ir::Expr x, const ir::Type& type);

Reduction ReductionOf(const OpUse& use)
{
    using enum ir::ReduceOp;
    static const std::map<std::wstring, Reduction> byName{
        {L"Sum", ir::SumTo},
        {L"Plus", ir::SumTo},
        {L"Mean", MeanTo},
        {L"LogSum", LogSumTo},
        {L"Max", [](ir::Expr x, const ir::Type& type) { return Reduced(Max, x, type); }},
        {L"Min", [](ir::Expr x, const ir::Type& type) { return -Reduced(Max, -x, type); }},
        {L"Prod", [](ir::Expr x, const ir::Type& type) { return Reduced(Product, x, type); }},
        {L"Argmax", ArgmaxTo},
        {L"Argmin", [](ir::Expr x, const ir::Type& type) { return ArgmaxTo(-x, type); }},
    };
    const auto& name = use.Attribute<std::wstring>(L"reductionOpName");
    if (!byName.contains(name))
        use.Refuse(fmt::format("there is no reduction '{}'", ToUtf8(name)));
    if (name.starts_with(L"Arg") && AxesOf(use).size() != 1)
        use.Refuse("an index can only be found along one axis");
    return byName.at(name);
}

NDShape ReduceShape(const OpUse& use)
{
    ReductionOf(use);
    return ReducedShape(use, use.Attribute(L"reductionKeepDimensions", true));
}

const Definition reduce({
    .name = L"ReduceElements",
    .outputShape = ReduceShape,
    .lower =
        [](const Lowered& use) {
            const ir::Expr x = ReductionOf(use)(use.inputs[0], use.result.WithDims(DimsOf(ReducedShape(use, true))));
            return x.GetType().HasRows() && std::ranges::any_of(AxesOf(use), &Axis::IsSequenceAxis)
                       ? SumOverSteps(use, x)
                       : x;
        },
    .adjust =
        [](const OpUse& use, size_t /*output*/, OutputTraits& traits) {
            if (std::ranges::any_of(AxesOf(use), CoversBatch))
                traits.dynamicAxes.clear();
            else if (std::ranges::any_of(AxesOf(use), &Axis::IsSequenceAxis))
                DropSequenceAxis(traits);
        },
    .normalize =
        [](const OpUse& use, Dictionary& attributes) {
            CountAxesFromFirst(use, attributes, {L"axis", L"axisVec"}, use.Shape(0).Rank());
        },
});

// This operator occurs only in model files.
const Definition sumAll({.name = L"SumAll",
                         .outputShape = [](const OpUse& /*use*/) { return NDShape(); },
                         .lower = [](const Lowered& use) { return SumOfAll(use.inputs[0]); },
                         .adjust = DropDynamicAxes});

// Drops the reduced axes. CNTK does that with a Reshape to the final shape, which works only if `shape` is known.
FunctionPtr WithoutAxes(const Variable& reduced, const NDShape& shape, Axes axes)
{
    std::erase_if(axes, [](const Axis& axis) { return !axis.IsStaticAxis(); });
    if (!IsKnown(shape))
        return Squeeze(reduced, axes);
    return Reshape(reduced,
                   Internal::ReduceElements(PlaceholderVariable(shape, Axes()), L"Sum", axes, false)->Output().Shape());
}

FunctionPtr ReducingBlock(const wchar_t* opName, Dictionary attributes, const Variable& operand, const Axes& axes,
                          bool keepDims, const std::wstring& name,
                          const std::function<FunctionPtr(const Variable&)>& build)
{
    attributes.Add(L"axisVec", ListValue(axes), L"reductionKeepDimensions", keepDims);
    const bool dropsAxes =
        !keepDims && std::ranges::none_of(axes, CoversStaticAxes) && std::ranges::any_of(axes, &Axis::IsStaticAxis);
    return ApplyBlock(opName, {operand}, std::move(attributes), name, [&](const Operands& x) {
        return dropsAxes ? WithoutAxes(build(x[0]), operand.Shape(), axes) : build(x[0]);
    });
}

FunctionPtr ReduceSeveral(const wchar_t* reduction, const Variable& operand, const Axes& axes, bool keepDims,
                          const std::wstring& name)
{
    return ReducingBlock(L"ReduceElements", AttributesOf(L"reductionOpName", reduction), operand, axes, keepDims, name,
                         [&](const Variable& x) { return Internal::ReduceElements(x, reduction, axes); });
}
} // namespace

FunctionPtr Internal::ReduceElements(const Variable& operand, const std::wstring& reductionOpName, const Axis& axis,
                                     bool keepReducedDimensions, const std::wstring& name)
{
    return Apply(L"ReduceElements", {operand},
                 AttributesOf(L"axis", axis, L"reductionOpName", reductionOpName, L"reductionKeepDimensions",
                              keepReducedDimensions),
                 name);
}

FunctionPtr Internal::ReduceElements(const Variable& operand, const std::wstring& reductionOpName, const Axis& axis,
                                     const std::wstring& name)
{
    return ReduceElements(operand, reductionOpName, axis, !CoversStaticAxes(axis), name);
}

FunctionPtr Internal::ReduceElements(const Variable& operand, const std::wstring& reductionOpName, const Axes& axes,
                                     bool keepReducedDimensions, const std::wstring& name)
{
    if (axes.empty())
        ThrowInvalidArgument("a reduction of {} needs at least one axis", Describe(operand));
    const auto along = [&](const Variable& x, const Axes& some, const std::wstring& ownName) {
        return Apply(L"ReduceElements", {x},
                     AttributesOf(L"axisVec", ListValue(some), L"reductionOpName", reductionOpName,
                                  L"reductionKeepDimensions", keepReducedDimensions),
                     ownName);
    };
    if (std::ranges::any_of(axes, CoversStaticAxes))
        return along(operand, axes, name);

    // CNTK can only reduce along one kind of axis at a time.
    Axes fixed;
    Axes dynamic;
    std::ranges::partition_copy(axes, std::back_inserter(dynamic), std::back_inserter(fixed), &Axis::IsDynamicAxis);
    const bool alongSteps = std::erase_if(dynamic, [](const Axis& axis) { return axis.IsSequenceAxis(); }) != 0;
    return ApplyBlock(L"MultiAxisReduce", {operand}, {}, name, [&](const Operands& x) {
        Variable ofSample = fixed.empty() ? x[0] : Variable(along(x[0], fixed, name + L"_static_axes_subop"));
        if (alongSteps)
            ofSample =
                ReduceSequences(ofSample, reductionOpName, keepReducedDimensions, name + L"_sequence_axes_subop");
        return dynamic.empty() ? FunctionPtr(ofSample) : along(ofSample, dynamic, name + L"_batch_axes_subop");
    });
}

FunctionPtr Internal::ReduceElements(const Variable& operand, const std::wstring& reductionOpName, const Axes& axes,
                                     const std::wstring& name)
{
    return ReduceElements(operand, reductionOpName, axes, std::ranges::none_of(axes, CoversStaticAxes), name);
}

#define LOCKSTEP_REDUCTION(kind)                                                                                       \
    FunctionPtr Reduce##kind(const Variable& operand, const Axis& axis, const std::wstring& name)                      \
    {                                                                                                                  \
        return Internal::ReduceElements(operand, L"" #kind, axis, name);                                               \
    }                                                                                                                  \
    FunctionPtr Reduce##kind(const Variable& operand, const Axes& axes, bool keepDims, const std::wstring& name)       \
    {                                                                                                                  \
        return ReduceSeveral(L"" #kind, operand, axes, keepDims, name);                                                \
    }
LOCKSTEP_REDUCTION(Sum)
LOCKSTEP_REDUCTION(Mean)
LOCKSTEP_REDUCTION(Max)
LOCKSTEP_REDUCTION(Min)
LOCKSTEP_REDUCTION(LogSum)
LOCKSTEP_REDUCTION(Prod)

FunctionPtr ReduceL1(const Variable& operand, const Axes& axes, bool keepDims, const std::wstring& name)
{
    return ReducingBlock(L"ReduceL1", {}, operand, axes, keepDims, name,
                         [&](const Variable& x) { return ReduceSum(Abs(x), axes); });
}

FunctionPtr ReduceL2(const Variable& operand, const Axes& axes, bool keepDims, const std::wstring& name)
{
    return ReducingBlock(L"ReduceL2", {}, operand, axes, keepDims, name,
                         [&](const Variable& x) { return Sqrt(ReduceSumSquare(x, axes)); });
}

FunctionPtr ReduceSumSquare(const Variable& operand, const Axes& axes, bool keepDims, const std::wstring& name)
{
    return ReducingBlock(L"ReduceSumSquare", {}, operand, axes, keepDims, name,
                         [&](const Variable& x) { return ReduceSum(Square(x), axes); });
}

FunctionPtr Argmax(const Variable& operand, const Axis& axis, const std::wstring& name)
{
    return Internal::ReduceElements(operand, L"Argmax", axis, name);
}

FunctionPtr Argmin(const Variable& operand, const Axis& axis, const std::wstring& name)
{
    return Internal::ReduceElements(operand, L"Argmin", axis, name);
}
} // namespace CNTK
