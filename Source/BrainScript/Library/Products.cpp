// Products and reductions.
#include "BrainScript/Library/NodeLibrary.h"
#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
namespace
{
// Flattens the leading axes of `x` if, together, they have as many elements as the matrix has columns.
cntk::Variable FlattenedFor(const Dimensions& matrix, const cntk::Variable& x)
{
    size_t count = 1;
    for (size_t axes = 1; axes <= x.Shape().Rank(); ++axes)
    {
        count *= x.Shape()[axes - 1];
        if (count == matrix[1])
            return axes == 1 ? x : cntk::Variable(cntk::Reshape(x, {count}, cntk::Axis(0), StaticAxis(axes + 1)));
    }
    return x;
}

cntk::Variable Product(Operands& in, size_t outputRank, int keptAxes)
{
    Dimensions left = in.Shape(0);
    const Dimensions right = in.Shape(1);
    if (keptAxes >= 0 && !left.empty() && left.back() == 0)
        left.resize(std::max(left.size(), outputRank + right.size() - std::min<size_t>(keptAxes, right.size())));
    for (size_t axis = outputRank; axis < left.size() && axis - outputRank < right.size(); ++axis)
        left[axis] = left[axis] == 0 ? right[axis - outputRank] : left[axis];
    in.Infer(0, left);
    const bool isMatrix = outputRank == 1 && left.size() == 2;
    return cntk::Times(in[0], isMatrix ? FlattenedFor(left, in[1]) : in[1], outputRank, in.name);
}

Value TimesNode(const Call& call)
{
    Node* left = NodeArgument(call, "x");
    Node* right = NodeArgument(call, "y");
    const size_t outputRank = call.Size("outputRank");
    Node* node =
        NewNode(call, "Times", {left, right}, [outputRank, kept = call.Integer("inferInputRankToMap")](Operands& in) {
            return Product(in, outputRank, kept);
        });
    if (left->form == Node::Form::Stored && outputRank <= left->shape.size())
        node->shape.assign(left->shape.begin(), left->shape.begin() + static_cast<ptrdiff_t>(outputRank));
    return node;
}

Value TransposeTimesNode(const Call& call)
{
    Node* left = NodeArgument(call, "leftMatrix");
    Node* node = NewNode(call, "TransposeTimes", {left, NodeArgument(call, "rightMatrix")}, [](Operands& in) {
        if (Dimensions shape = in.Shape(0); !shape.empty() && !in.Shape(1).empty())
        {
            shape[0] = in.Shape(1)[0];
            in.Infer(0, shape);
        }
        return cntk::TransposeTimes(in[0], in[1], in.name);
    });
    if (left->form == Node::Form::Stored)
        node->shape = {left->shape.size() == 2 ? left->shape[1] : 1};
    return node;
}

cntk::Variable KhatriRaoProduct(Operands& in)
{
    const cntk::Variable row = cntk::Reshape(in[1], {1, cntk::NDShape::InferredDimension});
    return cntk::Reshape(cntk::ElementTimes(AsVector(in[0]), row), {cntk::NDShape::InferredDimension}, in.name);
}

// Static axes count from 1. The axis 0 means the whole sample, -1 the whole minibatch, and -2 the sequence.
cntk::Variable Reduced(const cntk::Variable& x, const std::wstring& reduction, int axis, const std::wstring& name)
{
    if (axis == 0 || (axis == -1 && x.DynamicAxes().empty()))
        return ReducedSample(x, reduction, name);
    if (axis == -1)
        return cntk::Reshape(cntk::Internal::ReduceElements(x, reduction, cntk::Axis::AllAxes()), {1}, name);
    const cntk::Axis along = axis == -2 ? cntk::Axis::OperandSequenceAxis() : StaticAxis(static_cast<size_t>(axis));
    return cntk::Internal::ReduceElements(x, reduction, along, name);
}

void DefineReduction(Builder& builder, const std::string& reduction)
{
    builder.DefineNode("Reduce" + reduction + "(_, axis = None)", [reduction](Call& call) {
        const int axis = call.IsNone("axis") ? 0 : call.Integer("axis");
        if (axis < -2)
            call.Fail("axis", "axis must be a static one from 1 up, or 0 for all of them");
        const auto make = [axis, kind = Wide(reduction)](Operands& in) { return Reduced(in[0], kind, axis, in.name); };
        Node* node = NewNode(call, "ReduceElements", {NodeArgument(call, "_")}, make);
        node->shape = axis == 0 ? Dimensions{1} : Dimensions();
        return node;
    });
}
} // namespace

void DefineProducts(Builder& builder)
{
    builder.DefineNode("Times(x, y, outputRank = 1, inferInputRankToMap = -1)", TimesNode);
    builder.DefineNode("TransposeTimes(leftMatrix, rightMatrix)", TransposeTimesNode);
    DefinePlainNode(builder, "KhatriRaoProduct(leftMatrix, rightMatrix)", KhatriRaoProduct);
    DefinePlainNode(builder, "CosDistance(aVectorSequence, anotherVectorSequence)", [](Operands& in) {
        return cntk::Reshape(cntk::CosineDistance(AsVector(in[0]), AsVector(in[1])), {1}, in.name);
    });
    DefinePlainNode(builder,
                    "CosDistanceWithNegativeSamples(aVectorSequence, anotherVectorSequence, numShifts, numNegSamples)",
                    [](Operands& in) {
                        return cntk::Internal::CosineDistanceWithNegativeSamples(AsVector(in[0]), AsVector(in[1]),
                                                                                 in[2], in[3], in.name);
                    });
    for (const char* reduction : {"Sum", "LogSum", "Mean", "Min", "Max"})
        DefineReduction(builder, reduction);
}
} // namespace lockstep::brainscript
