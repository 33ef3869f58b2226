// `lockstep inspect` on a model: printing it as a table, or drawing it.
#pragma once

#include "Lockstep/Function.h"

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
} // namespace lockstep::tools
