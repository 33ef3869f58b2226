// `lockstep inspect` and `lockstep convert` on data files.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
constexpr const char* StreamSyntax = "NAME:dense|sparse:DIMENSION[:ALIAS]";

bool IsDataFile(const std::string& file);

/// Prints the summary, and then throws the file's first fault, if it has one.
void InspectData(const std::string& file, const Words& streams);

void ConvertData(const std::string& input, const std::string& output, const Words& streams, size_t chunkBytes);
} // namespace lockstep::tools
