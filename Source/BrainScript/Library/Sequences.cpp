// Nodes that work along a sequence.
#include "BrainScript/Library/NodeLibrary.h"
#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
namespace
{
Value DelayNode(const Call& call, bool looksBack)
{
    const size_t steps = call.Size("timeStep");
    const auto make = [looksBack, steps, start = call.Number("defaultHiddenActivation")](Operands& in) {
        if (in.Count() == 2)
            in.Infer(1, in.Shape(0));
        const cntk::Variable initial = in.Count() == 2 ? in[1] : cntk::Constant::Scalar(in.type, start, in.device);
        return looksBack ? cntk::PastValue(in[0], initial, steps, in.name)
                         : cntk::FutureValue(in[0], initial, steps, in.name);
    };
    Node* node = NewNode(call, call.frame.function->name, {}, make, Node::Form::Delay);
    node->shape = call.Sizes("dims");
    node->lateInputs = [call] {
        std::vector inputs{NodeArgument(call, "input")};
        if (!call.IsNone("initialState"))
            inputs.push_back(NodeArgument(call, "initialState"));
        return inputs;
    };
    return node;
}

Value RnnStackNode(const Call& call)
{
    Node* weights = NodeArgument(call, "weights");
    Node* input = NodeArgument(call, "input");
    if (call.Integer("axis") != -1)
        call.Fail("axis", "a recurrence along a static axis is not supported");
    const size_t hidden = call.Size("hiddenDims");
    const size_t layers = call.Size("numLayers");
    const size_t directions = call.Boolean("bidirectional") ? 2 : 1;
    const std::string cell = call.String("recurrentOp");
    Node* node = NewNode(call, "OptimizedRNNStack", {weights, input}, [=](Operands& in) {
        // Each gate of each unit has weights for the layer's input and for the state, and two biases.
        const size_t gates = cell == "lstm" ? 4 : cell == "gru" ? 3 : 1;
        const size_t inputs = ElementCount(in.Shape(1)) + (layers - 1) * directions * hidden;
        in.Infer(0, {hidden, directions * gates * (inputs + layers * (hidden + 2))});
        return cntk::OptimizedRNNStack(AsVector(in[1]), in[0], hidden, layers, directions == 2, Wide(cell), in.name);
    });
    node->shape = {directions * hidden};
    return node;
}

// Defines a node whose inputs may have different sequence axes.
void DefineMixingNode(Builder& builder, const std::string& signature, const NodeMaker& make)
{
    builder.DefineNode(signature, [make](Call& call) {
        const std::vector<Node*> inputs = PositionalNodes(call);
        Node* node = NewNode(call, call.frame.function->name, inputs, make);
        node->mixesAxes = true;
        if (node->operation == "ReconcileDynamicAxis")
            node->shape = inputs[0]->shape;
        return node;
    });
}
} // namespace

void DefineSequences(Builder& builder)
{
    const std::string delay = "(dims, input, timeStep = 1, initialState = None, defaultHiddenActivation = 0.1)";
    builder.DefineNode("PastValue" + delay, [](Call& call) { return DelayNode(call, true); });
    builder.DefineNode("FutureValue" + delay, [](Call& call) { return DelayNode(call, false); });
    builder.DefineNode("OptimizedRNNStack(weights, input, hiddenDims, numLayers = 1, bidirectional = false, "
                       "recurrentOp = 'lstm', axis = -1)",
                       RnnStackNode);

    DefineMixingNode(builder, "ReconcileDynamicAxis(dataInput, layoutInput)",
                     [](Operands& in) { return cntk::ReconcileDynamicAxes(in[0], in[1], in.name); });
    DefineMixingNode(builder, "Where(cond)",
                     [](Operands& in) { return cntk::Reshape(cntk::Sequence::Where(in[0]), {1}, in.name); });
    DefineMixingNode(builder, "PackedIndex(nodeWithLayoutToPackFor, indexSequence)",
                     [](Operands& in) { return cntk::Internal::PackedIndex(in[0], in[1], in.name); });
    DefineMixingNode(builder, "ScatterPacked(cond, indexSequence, sourceData)",
                     [](Operands& in) { return cntk::Internal::ScatterPacked(in[2], in[1], in[0], in.name); });
    DefineMixingNode(builder, "GatherPacked(indexSequence, sourceData)", [](Operands& in) {
        if (!in[1].DynamicAxes().empty())
            return cntk::Internal::GatherPacked(in[1], in[0], in.name);
        const bool isOneIndex = ElementCount(in.Shape(0)) == 1;
        return cntk::GatherOp(isOneIndex ? cntk::Variable(cntk::Reshape(in[0], {})) : in[0], in[1], in.name);
    });
    DefinePlainNode(builder, "_Gather(cond, x)",
                    [](Operands& in) { return cntk::Sequence::Gather(in[1], in[0], in.name); });
    DefineMixingNode(builder, "_Scatter(cond, y)",
                     [](Operands& in) { return cntk::Sequence::Scatter(in[1], in[0], in.name); });
    DefinePlainNode(builder, "LabelsToGraph(labels)", [](Operands& in) { return cntk::LabelsToGraph(in[0], in.name); });
}
} // namespace lockstep::brainscript
