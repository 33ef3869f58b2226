// Writes and reads ONNX models. Only this layer sees the ONNX library.
#pragma once

#include "Lockstep/Function.h"

#include <filesystem>

namespace lockstep
{
/// The documentation string of an exported initializer that was a parameter, so that only those train after an import.
inline constexpr const char* ParameterMark = "parameter";

/// Writes `model` for inference. With `externalWeights`, the weights go into a file of their own beside `path`.
void ExportOnnx(const CNTK::FunctionPtr& model, const std::filesystem::path& path, bool externalWeights);

/// Reads a model as a graph that can be trained, with its weights on `device`.
CNTK::FunctionPtr ImportOnnx(const std::filesystem::path& path, const CNTK::DeviceDescriptor& device);
} // namespace lockstep
