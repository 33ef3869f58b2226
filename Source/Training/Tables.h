// Which parameters are tables, such as embeddings, of which a minibatch may use only some rows.
#pragma once

#include "Execution/Executable.h"

namespace lockstep
{
/// Returns the tables as indices into the request's leaves. It needs no data, so all ranks get the same answer. `graph`
/// holds every variable, and `hasPlan` says whether the request can be compiled without data.
std::vector<size_t> TablesOf(Request request, const std::vector<Variable>& graph, bool hasPlan);
} // namespace lockstep
