// A function's compiled forms, and the idle invocations of each.
#pragma once

#include "Graph/Invocation.h"

namespace lockstep
{
/// Safe to use from several threads.
class Executables
{
public:
    /// The variables that a call names. Each list is sorted.
    struct Key
    {
        std::vector<Variable> outputs;
        std::vector<Variable> retained;
        std::vector<Variable> excluded;
        DeviceDescriptor device;

        bool operator==(const Key&) const = default;
    };

    /// An invocation for the caller alone, which goes back to the pool when it is dropped. It must not outlive `this`.
    std::shared_ptr<Invocation> Lease(const CNTK::Function& function, const Key& key);

    /// Gives each Forward new random numbers. A reader's samples get the same ones at any rank count.
    void BindPositions(Invocation& invocation, const SampleOrigin* origin);

private:
    struct Entry
    {
        Key key;
        std::shared_ptr<const Executable> executable;
        std::vector<std::unique_ptr<Invocation>> idle;
    };

    std::mutex m_mutex;
    std::vector<Entry> m_entries;
    size_t m_nextPosition = 0;
    size_t m_readerEnd = 0;
    size_t m_readerOffset = 0;
};

/// In an order that is the same in every run.
std::vector<Variable> Sorted(std::vector<Variable> variables);
std::vector<Variable> SortedKeys(const ValueMap& values);

/// Throws unless each of `variables` is one of `graph`.
void RequireInGraph(const std::vector<Variable>& variables, const std::vector<Variable>& graph);
} // namespace lockstep
