// `lockstep convert` on a model.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
struct ModelConversion
{
    Words outputs; ///< The names of the nodes to export. Without any, the outputs that only train or test are left out.
    bool keepsAllOutputs = false;
    bool externalWeights = false;
};

bool IsOnnxName(const std::string& file);

/// Exports a model or a checkpoint to ONNX, and prints the inputs and outputs that the file has.
void ConvertModel(const std::string& input, const std::string& output, const ModelConversion& conversion);
} // namespace lockstep::tools
