// The compiled forms of a trainer's or an evaluator's pass, by the outputs that the program fetches.
#pragma once

#include "Execution/Invocation/InvocationPool.h"

namespace lockstep
{
class PassPools
{
public:
    /// `request` lacks only the outputs and the scope. All pools share `state`.
    PassPools(Request request, std::shared_ptr<CarriedState> state)
        : m_request(std::move(request)), m_state(std::move(state))
    {
    }

    const Request& GetRequest() const { return m_request; }

    /// Sets Request::tables, and drops the pools that were made without them.
    void SetTables(std::vector<size_t> tables);

    /// Returns the pool that also computes the keys of `outputs`, which must be in `graph`. If the pass needs nothing
    /// from the other ranks, the pool's request has BatchScope::Local in place of `scope`. That choice does not depend
    /// on any data, so a rank without samples makes it too.
    InvocationPool& For(const ValueMap& outputs, const std::vector<Variable>& graph, const DeviceDescriptor& device,
                        BatchScope scope, size_t ranks);

private:
    struct Entry
    {
        BatchScope wanted;
        size_t ranks;
        std::unique_ptr<InvocationPool> pool;
    };

    Request m_request;
    std::shared_ptr<CarriedState> m_state;
    std::vector<Entry> m_entries;
};
} // namespace lockstep
