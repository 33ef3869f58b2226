// Nodes that move or pick elements.
#include "BrainScript/Library/NodeLibrary.h"

#include <algorithm>

namespace lockstep::brainscript
{
namespace
{
Value ReshapeNode(const Call& call)
{
    Node* input = NodeArgument(call, "input");
    Dimensions shape = call.Sizes("dims");
    std::ranges::replace(shape, 0, cntk::NDShape::InferredDimension);
    const size_t begin = std::max<size_t>(call.Size("beginAxis"), 1);
    const size_t end = call.Size("endAxis");
    Node* node = NewNode(call, "Reshape", {input}, [shape, begin, end](Operands& in) {
        return cntk::Reshape(in[0], shape, StaticAxis(begin), end == 0 ? cntk::Axis::EndStaticAxis() : StaticAxis(end),
                             in.name);
    });
    node->shape = begin == 1 && end == 0 ? call.Sizes("dims") : Dimensions();
    return node;
}

Value LegacyReshapeNode(const Call& call)
{
    Node* input = NodeArgument(call, "input");
    const size_t rows = call.Size("numRows");
    if (call.Size("imageWidth") + call.Size("imageHeight") + call.Size("imageChannels") != 0)
        call.Fail("an image's dimensions here mean the legacy layout, which is not supported: use NewReshape");
    return NewNode(call, "LegacyReshape", {input}, [rows](Operands& in) {
        if (in[0].DynamicAxes().empty())
            return cntk::Reshape(in[0], {rows, cntk::NDShape::InferredDimension}, in.name);
        if (rows != ElementCount(in.Shape(0)))
            throw std::invalid_argument("moving elements between the steps of a sequence is not supported");
        return cntk::Reshape(in[0], {rows}, in.name);
    });
}

cntk::Variable SliceOfSteps(const cntk::Variable& x, int begin, int end, const std::wstring& name)
{
    if (begin == 0 && end == 0)
        return x;
    if (begin == 0 && end == 1)
        return cntk::Sequence::First(x, name);
    return begin == -1 && end == 0 ? cntk::Sequence::Last(x, name) : cntk::Sequence::Slice(x, begin, end, name);
}

Value SliceNode(const Call& call)
{
    Node* input = NodeArgument(call, "input");
    const int begin = call.Integer("beginIndex");
    const int end = call.Integer("endIndex");
    const int axis = call.Integer("axis");
    if (axis == 0)
        call.Fail("axis", "axis must be a static one from 1 up, or -1 for the sequence");
    Node* node = NewNode(call, "Slice", {input}, [=](Operands& in) -> cntk::Variable {
        if (axis < 0)
            return SliceOfSteps(in[0], begin, end, in.name);
        return cntk::Slice(in[0], {cntk::Axis(axis - 1)}, {begin}, {end}, in.name);
    });
    if (axis == 1 && begin >= 0 && end > begin)
        node->shape = {static_cast<size_t>(end - begin)};
    return node;
}

Value StackNode(const Call& call)
{
    std::vector<Node*> inputs;
    for (const Value& item : call.Items(call.frame.function->positional[0]))
        inputs.push_back(ToNode(call, item, {}));
    const int axis = call.Integer("axis");
    if (axis < 1 || axis > 12 || inputs.empty())
        call.Fail("there must be an input, and axis must be a static one from 1 to 12");
    return NewNode(call, "RowStack", inputs,
                   [axis](Operands& in) { return cntk::Splice(in.All(), cntk::Axis(axis - 1), in.name); });
}

Value TransposeNode(const Call& call)
{
    Node* input = NodeArgument(call, "_");
    const size_t first = call.Size("axis1");
    const size_t second = call.Size("axis2");
    if (std::min(first, second) < 1 || std::max(first, second) > 12)
        call.Fail("the axes must be static ones from 1 to 12");
    return NewNode(call, "TransposeDimensions", {input}, [first, second](Operands& in) {
        return cntk::TransposeAxes(in[0], StaticAxis(first), StaticAxis(second), in.name);
    });
}

using Sampler = cntk::FunctionPtr (*)(const cntk::Variable&, size_t, bool, unsigned long, const std::wstring&);

Value SamplingNode(const Call& call, const char* operation, Sampler sample)
{
    const auto make = [sample, count = call.Size("numSamples"),
                       repeats = call.Boolean("sampleWithReplacement")](Operands& in) {
        return sample(AsVector(in[0]), count, repeats, cntk::SentinelValueForAutoSelectRandomSeed, in.name);
    };
    return NewNode(call, operation, {NodeArgument(call, "_")}, make);
}
} // namespace

void DefineShapes(Builder& builder)
{
    builder.DefineNode("NewReshape(input, dims, beginAxis = 0, endAxis = 0)", ReshapeNode);
    builder.DefineNode("Reshape(input, numRows, imageWidth = 0, imageHeight = 0, imageChannels = 0)",
                       LegacyReshapeNode);
    builder.DefineNode("Slice(beginIndex, endIndex, input, axis = 1)", SliceNode);
    builder.DefineNode("RowStack(inputs, axis = 1)", StackNode);
    builder.DefineNode("Splice(_, axis = 1)", StackNode);
    builder.DefineNode("TransposeDimensions(_, axis1, axis2)", TransposeNode);
    builder.DefineNode("_RandomSample(_, numSamples, sampleWithReplacement)",
                       [](Call& call) { return SamplingNode(call, "RandomSample", cntk::RandomSample); });
    builder.DefineNode("_InclusionFrequency(_, numSamples, sampleWithReplacement)", [](Call& call) {
        return SamplingNode(call, "RandomSampleInclusionFrequency", cntk::RandomSampleInclusionFrequency);
    });
}
} // namespace lockstep::brainscript
