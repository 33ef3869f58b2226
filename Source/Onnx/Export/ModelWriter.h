// Checks a finished graph with ONNX's library, and writes it to a file.
#pragma once

#include "Onnx/Export/Builder.h"

#include <filesystem>

namespace lockstep::onnx_export
{
/// The weights go into a second file, `path` with .data appended, if `externalWeights` is set or if they must.
void WriteModel(const Builder& builder, const std::string& name, const std::filesystem::path& path,
                bool externalWeights);
} // namespace lockstep::onnx_export
