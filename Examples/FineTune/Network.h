// Turns the imported ResNet-18 into a classifier of other classes. The benchmark times the same network.
#pragma once

#include <CNTKLibrary.h>

namespace finetune
{
using namespace CNTK;

// A function of an imported model has the name of its ONNX node. `lockstep inspect resnet18.onnx` lists them.
inline FunctionPtr UpTo(const FunctionPtr& model, const std::wstring& name)
{
    const FunctionPtr node = model->FindByName(name);
    if (!node)
        throw std::invalid_argument("the model lacks a node that export.py's ResNet-18 has");
    return AsComposite(node);
}

// Freezes all up to the third stage, and puts a new last layer on the fourth. The input is `image`.
inline FunctionPtr Network(const FunctionPtr& imported, const Variable& image, size_t classes)
{
    const FunctionPtr lower = UpTo(imported, L"/layer3/layer3.1/Relu_1");
    const FunctionPtr frozen = lower->Clone(ParameterCloningMethod::Freeze, {{lower->Arguments()[0], image}});
    const FunctionPtr features =
        UpTo(imported, L"/Flatten")->Clone(ParameterCloningMethod::Clone, {{lower->Output(), frozen->Output()}});
    // Random weights would send random gradients into the pretrained stage, and undo some of what it has learned.
    const Parameter weights({classes, features->Output().Shape().TotalSize()}, 0.0F);
    return Plus(Times(weights, features), Parameter({classes}, 0.0F), L"scores");
}
} // namespace finetune
