// `lockstep inspect` and `lockstep convert` on data files.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
constexpr const char* StreamSyntax = "NAME:dense|sparse:DIMENSION[:ALIAS]";

bool IsDataFile(const std::string& file);

/// Prints a summary of the file, and then throws its first fault, if it has one. Each of `streams` has the form
/// StreamSyntax; without any, the streams are inferred.
void InspectData(const std::string& file, const Words& streams);

/// Converts a CTF file to a CBF file with chunks of about `chunkBytes`, and prints a summary.
void ConvertData(const std::string& input, const std::string& output, const Words& streams, size_t chunkBytes);
} // namespace lockstep::tools
