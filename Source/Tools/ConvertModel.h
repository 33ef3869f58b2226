// `lockstep convert` on a model.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
struct ModelConversion
{
    Words outputs; ///< The names of the nodes to export. Without any, a file of training loses its losses and metrics.
    bool keepsAllOutputs = false;
    bool externalWeights = false;
};

bool IsOnnxName(const std::string& file);

/// Finds out by loading the file. A pipe is left unread, and so counts as no model.
bool IsModelFile(const std::string& file);

/// Exports a model or a checkpoint to ONNX, and prints the inputs and outputs that the file has. An output
/// with another ending gets the whole model in CNTK's format.
void ConvertModel(const std::string& input, const std::string& output, const ModelConversion& conversion);
} // namespace lockstep::tools
