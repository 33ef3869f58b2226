// The inputs and outputs of an imported model. A file does not say which dimensions are the batch and the steps.
#pragma once

#include "Onnx/Import/Tensor.h"

namespace lockstep::importer
{
/// One way to give the inputs dynamic axes.
struct Reading
{
    enum class Role : uint8_t
    {
        Static,
        Batch,
        Steps,
    };

    std::vector<std::vector<Role>> roles; ///< For each dimension of each input.
    size_t batchAxis = 0;
    int64_t fixedBatch = 0; ///< The batch size in the file, or 0 if it is free.
};

using Inputs = std::vector<const onnx::ValueInfoProto*>;

/// Returns the inputs that have no initializer, and checks their types.
Inputs InputsOf(const onnx::GraphProto& graph);

/// Returns the readings to try, the most usual one first.
std::vector<Reading> ReadingsOf(const onnx::ModelProto& model, const Inputs& inputs);

Tensors MakeInputs(Builder& builder, const Inputs& inputs, const Reading& reading);

Variable MakeOutput(Tensor value, const onnx::ValueInfoProto& port, const Reading& reading);
} // namespace lockstep::importer
