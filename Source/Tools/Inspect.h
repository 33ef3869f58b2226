// `lockstep inspect`: a model as a table or as a drawing.
#pragma once

#include "Lockstep/Function.h"

namespace lockstep::tools
{
CNTK::FunctionPtr LoadModel(const std::string& file, bool expandBlocks);

/// The primitives, each after those that it uses. A Combine, which computes nothing, is left out.
std::vector<CNTK::FunctionPtr> LayersOf(const CNTK::FunctionPtr& model);

/// UTF-8, with control characters made visible, so that a name cannot steer the terminal or break a line.
std::string Printable(const std::wstring& text);

/// The name or, without one, the uid.
std::string Label(const auto& named)
{
    return Printable(named.Name().empty() ? named.Uid() : named.Name());
}

std::string Summary(const CNTK::FunctionPtr& model);

/// In Graphviz's language.
std::string ToGraphviz(const CNTK::FunctionPtr& model);
} // namespace lockstep::tools
