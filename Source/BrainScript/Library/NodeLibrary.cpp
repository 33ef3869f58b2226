#include "BrainScript/Library/NodeLibrary.h"

namespace lockstep::brainscript
{
void DefinePlainNode(Builder& builder, const std::string& signature, const NodeMaker& make, Node::Form form)
{
    builder.DefineNode(signature, [make, form](Call& call) {
        return NewNode(call, call.frame.function->name, PositionalNodes(call), make, form);
    });
}

void RequireChannelsLast(const Call& call)
{
    if (const std::string layout = call.String("imageLayout"); layout != "CHW" && layout != "cudnn")
        call.Fail("imageLayout", fmt::format("the imageLayout '{}' is not supported: use 'CHW'", layout));
}

size_t ElementCount(const Dimensions& shape)
{
    size_t count = shape.empty() ? 0 : 1;
    for (const size_t size : shape)
        count = size != 0 && count > SIZE_MAX / size ? SIZE_MAX : count * size;
    return count;
}

cntk::NDArrayViewPtr ViewOf(const std::vector<double>& values, const cntk::NDShape& shape, cntk::DataType type,
                            const cntk::DeviceDescriptor& device)
{
    if (type == cntk::DataType::Double)
        return cntk::NDArrayView(shape, values).DeepClone(device, false);
    const std::vector<float> rounded(values.begin(), values.end());
    return cntk::NDArrayView(shape, rounded).DeepClone(device, false);
}

cntk::Variable AsVector(const cntk::Variable& x)
{
    return x.Shape().Rank() == 1 ? x : cntk::Variable(cntk::Reshape(x, {cntk::NDShape::InferredDimension}));
}

cntk::Variable ReducedSample(const cntk::Variable& x, const std::wstring& reduction, const std::wstring& name)
{
    return cntk::Internal::ReduceElements(AsVector(x), reduction, cntk::Axis(0), name);
}

cntk::Variable MinibatchTotal(const cntk::Variable& x, const std::wstring& name)
{
    if (x.DynamicAxes().empty())
        return ReducedSample(x, L"Sum", name);
    return cntk::Reshape(cntk::ReduceSum(x, cntk::Axis::AllAxes()), {1}, name);
}

std::vector<double> ElementsOf(const cntk::NDArrayView& view)
{
    cntk::NDArrayView dense(view.GetDataType(), view.Shape(), cntk::DeviceDescriptor::CPUDevice());
    dense.CopyFrom(view);
    const size_t count = view.Shape().TotalSize();
    if (view.GetDataType() == cntk::DataType::Float)
        return {dense.DataBuffer<float>(), dense.DataBuffer<float>() + count};
    return {dense.DataBuffer<double>(), dense.DataBuffer<double>() + count};
}
} // namespace lockstep::brainscript
