// Which parameters are tables, such as embeddings, of which a minibatch may use only some rows.
#pragma once

#include "Execution/Executable.h"

namespace lockstep
{
/// Indices into the request's leaves. It needs no data, so that all ranks agree. `graph` is every variable, and
/// `hasPlan` whether the request can be compiled without data.
std::vector<size_t> TablesOf(Request request, const std::vector<Variable>& graph, bool hasPlan);
} // namespace lockstep
