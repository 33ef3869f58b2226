// Crop. If no offsets are given, they are found by following both operands back to an image that both are computed
// from. That search runs on the IR, where blocks are inlined and free dimensions have their sizes.
#include "Lockstep/Operators.h"
#include "Ops/Images/WindowGeometry.h"

#include <cmath>

using namespace lockstep;

namespace CNTK
{
namespace
{
// Along one axis, pixel p of an image is centred on pixel p * scale + shift of an image that it is computed from.
struct AxisMap
{
    double scale = 1;
    double shift = 0;

    AxisMap Then(const AxisMap& next) const { return {scale * next.scale, shift * next.scale + next.shift}; }
    AxisMap Inverse() const { return {1 / scale, -shift / scale}; }
};

using PixelMap = std::array<AxisMap, 2>; // For the width and then the height.

PixelMap Across(const ir::Window& window, bool isTransposed)
{
    PixelMap map;
    for (size_t i = 0; i < std::min(map.size(), window.axes.size()); ++i)
    {
        const ir::WindowAxis& axis = window.axes[window.axes.size() - 1 - i];
        const auto middle = static_cast<ptrdiff_t>((axis.size - 1) * axis.dilation / 2);
        const AxisMap toInput{static_cast<double>(axis.stride), static_cast<double>(middle - axis.padding)};
        map.at(i) = isTransposed ? toInput.Inverse() : toInput;
    }
    return map;
}

PixelMap Across(const ir::Splice& splice, size_t operand, size_t rank)
{
    const auto from = [](const ir::Splice::Places& places) {
        return AxisMap{static_cast<double>(places.step), static_cast<double>(places.first)};
    };
    PixelMap map;
    if (const size_t axis = rank - 1 - splice.axis; axis < map.size())
        map.at(axis) = from(splice.pieces[operand].to).Inverse().Then(from(splice.pieces[operand].from));
    return map;
}

bool MovesChannels(const ir::Node& node)
{
    const auto* transpose = node.As<ir::Transpose>();
    const std::vector<size_t> order = FirstAxisMovedLast(node.type.dims.size());
    return transpose && order.size() > 2 && (transpose->order == order || transpose->order == ir::InverseOrder(order));
}

// Maps the pixels of `result` to those of an operand. It returns nothing if their pixels do not correspond.
std::optional<PixelMap> ToOperand(ir::Expr result, size_t operand)
{
    const ir::Node& node = result.GetNode();
    const ir::Node& source = result.Operand(operand).GetNode();
    const size_t rank = node.type.dims.size();
    if (source.type.layout != node.type.layout)
        return std::nullopt;
    if (const auto* convolution = node.As<ir::Convolution>())
    {
        const bool isTransposed = convolution->computes == ir::ConvolutionPart::Image;
        return operand == (isTransposed ? 1 : 0) ? std::optional(Across(convolution->window, isTransposed))
                                                 : std::nullopt;
    }
    if (const auto* pool = node.As<ir::Pool>())
        return Across(pool->window, false);
    if (const auto* unpool = node.As<ir::Unpool>())
        return operand == 1 ? std::optional(Across(unpool->window, true)) : std::nullopt;
    if (const auto* splice = node.As<ir::Splice>())
        return Across(*splice, operand, rank);
    if (MovesChannels(node) || node.As<ir::Reshape>() || node.As<ir::Detach>() || node.As<ir::Convert>() ||
        (node.As<ir::Elementwise>() && source.type.dims.size() == rank))
        return PixelMap();
    return std::nullopt;
}

// Returns `image` and all images that it is computed from, latest first, each with the map to its pixels.
std::map<ir::NodeId, PixelMap, std::greater<>> Ancestors(ir::Expr image)
{
    std::map<ir::NodeId, PixelMap, std::greater<>> found{{image.id, PixelMap()}};
    for (const auto& [id, map] : found) // An operand has a lower id, so the loop will still reach it.
    {
        const ir::Expr result{image.graph, id};
        for (size_t i = 0; i < result.GetNode().operands.size(); ++i)
            if (const std::optional<PixelMap> step = ToOperand(result, i))
                found.try_emplace(result.Operand(i).id, PixelMap{map[0].Then((*step)[0]), map[1].Then((*step)[1])});
    }
    return found;
}

std::array<size_t, 2> OffsetsBetween(const OpUse& use, const PixelMap& input, const PixelMap& referent)
{
    constexpr double rounding = 1e-6;
    std::array<size_t, 2> offsets{};
    for (size_t axis = 0; axis < offsets.size(); ++axis)
    {
        const AxisMap map = referent.at(axis).Then(input.at(axis).Inverse());
        if (!(std::abs(map.scale - 1) < rounding))
            use.Refuse(fmt::format("on axis {} one pixel of the referent spans {} of the input: give the offsets", axis,
                                   map.scale));
        const bool startsInside = map.shift > -rounding && map.shift < static_cast<double>(use.Shape(0)[axis]);
        if (!startsInside)
            use.Refuse(fmt::format("on axis {} the referent starts at {}, outside the input", axis, map.shift));
        offsets.at(axis) = static_cast<size_t>(map.shift + rounding);
    }
    return offsets;
}

// Skips conversions, reshapes and channel moves. The IR folds those, so they may be missing among the ancestors.
ir::NodeId Origin(ir::Expr x)
{
    while (x.GetNode().As<ir::Convert>() || x.GetNode().As<ir::Reshape>() || MovesChannels(x.GetNode()))
        x = x.Operand(0);
    return x.id;
}

std::array<size_t, 2> FoundOffsets(const Lowered& use)
{
    const auto ofInput = Ancestors(use.inputs[0]);
    const auto ofReferent = Ancestors(use.inputs[1]);
    if (use.inputs.size() == 4)
    {
        const auto first = ofInput.find(Origin(use.inputs[2]));
        const auto second = ofReferent.find(Origin(use.inputs[3]));
        if (first != ofInput.end() && second != ofReferent.end())
            return OffsetsBetween(use, first->second, second->second);
    }
    for (const auto& [id, map] : ofReferent)
        if (const auto common = ofInput.find(id); common != ofInput.end())
            return OffsetsBetween(use, common->second, map);
    use.Refuse("the input and the referent are not computed from one image by windows and elementwise operators: give "
               "the offsets, or an ancestor of each");
}

std::optional<std::array<size_t, 2>> GivenOffsets(const OpUse& use)
{
    if (use.operands.size() != 2 || !use.attributes.Contains(L"offset"))
        return std::nullopt;
    const auto& offsets = use.Attribute<std::vector<DictionaryValue>>(L"offset");
    if (offsets.size() != 2)
        use.Refuse("there must be two offsets");
    return std::array{offsets[0].Value<size_t>(), offsets[1].Value<size_t>()};
}

void CheckFit(const OpUse& use, const std::array<size_t, 2>& offsets)
{
    for (size_t axis = 0; axis < offsets.size(); ++axis)
    {
        const size_t extent = use.Shape(0)[axis];
        const size_t kept = use.Shape(1)[axis];
        if (!IsOpen(extent) && !IsOpen(kept) && (kept > extent || offsets.at(axis) > extent - kept))
            use.Refuse(fmt::format("on axis {} the input has {} pixels, too few to keep {} from the offset {}", axis,
                                   extent, kept, offsets.at(axis)));
    }
}

NDShape CropShape(const OpUse& use)
{
    if (use.operands.size() == 3)
        use.Refuse("it takes an ancestor of both the input and the referent, or of neither");
    if (use.Shape(0).Rank() < 2 || use.Shape(0).Rank() != use.Shape(1).Rank())
        use.Refuse("the input and the referent must have the same number of axes, and at least two");
    CheckFit(use, GivenOffsets(use).value_or(std::array<size_t, 2>{}));
    return use.Shape(1).SubShape(0, 2).AppendShape(use.Shape(0).SubShape(2));
}

ir::Expr LowerCrop(const Lowered& use)
{
    const std::optional<std::array<size_t, 2>> given = GivenOffsets(use);
    const std::array<size_t, 2> offsets = given ? *given : FoundOffsets(use);
    CheckFit(use, offsets);
    const size_t last = use.Shape(0).Rank() - 1;
    return Sliced(Sliced(use.inputs[0], last - 1, offsets[1], use.Shape(1)[1]), last, offsets[0], use.Shape(1)[0]);
}

const Definition crop({.name = L"Crop", .operands = {2, 4}, .outputShape = CropShape, .lower = LowerCrop});
} // namespace

FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, size_t offsetX, size_t offsetY,
                 const std::wstring& name)
{
    return Apply(L"Crop", {nodeInput, nodeReferent}, AttributesOf(L"offset", ListValue(std::vector{offsetX, offsetY})),
                 name);
}

FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, const std::wstring& name)
{
    return Apply(L"Crop", {nodeInput, nodeReferent}, {}, name);
}

FunctionPtr Crop(const Variable& nodeInput, const Variable& nodeReferent, const Variable& ancestorInput,
                 const Variable& ancestorReferent, const std::wstring& name)
{
    return Apply(L"Crop", {nodeInput, nodeReferent, ancestorInput, ancestorReferent}, {}, name);
}
} // namespace CNTK
