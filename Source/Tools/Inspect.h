// `lockstep inspect` on a model or a data file, and `lockstep convert`.
#pragma once

#include "Lockstep/Function.h"
#include "Tools/Keys.h"

namespace lockstep::tools
{
/// Loads a model or a checkpoint. With `expandBlocks`, each block is replaced by the functions inside it.
CNTK::FunctionPtr LoadModel(const std::string& file, bool expandBlocks);

/// Returns the model's primitive functions, each after the functions that it uses. Combine computes nothing, and is
/// left out.
std::vector<CNTK::FunctionPtr> LayersOf(const CNTK::FunctionPtr& model);

/// Converts `text` to UTF-8 and escapes its control characters, so that a name from a file cannot disturb the terminal
/// or break a line.
std::string Printable(const std::wstring& text);

/// Returns the printable name of a variable or function, or its uid if it has no name.
std::string Label(const auto& named)
{
    return Printable(named.Name().empty() ? named.Uid() : named.Name());
}

/// Returns tables of the model's inputs, outputs and layers, and its parameter counts.
std::string Summary(const CNTK::FunctionPtr& model);

/// Returns a drawing of the model in Graphviz's DOT language.
std::string ToGraphviz(const CNTK::FunctionPtr& model);

using Row = std::vector<std::string>;

/// Returns the title, one line for each row, and a blank line. No row may have more columns than the first.
std::string Table(std::string_view title, const std::vector<Row>& rows);

constexpr const char* StreamSyntax = "NAME:dense|sparse:DIMENSION[:ALIAS]";

bool IsDataFile(const std::string& file);

/// Prints a summary of the file, and then throws its first fault, if it has one. Each of `streams` has the form
/// StreamSyntax; without any, the streams are inferred.
void InspectData(const std::string& file, const Words& streams);

/// Converts a CTF file to a CBF file with chunks of about `chunkBytes`, and prints a summary.
void ConvertData(const std::string& input, const std::string& output, const Words& streams, size_t chunkBytes);
} // namespace lockstep::tools
