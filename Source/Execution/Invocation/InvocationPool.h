// The compiled forms of one request, and the idle invocations of each.
#pragma once

#include "Execution/Invocation/Invocation.h"

#include <list>

namespace lockstep
{
/// There is one form, unless the graph has free dimensions or is tied to a minibatch size. Then the most recent are
/// kept. Sequences that go on from an earlier minibatch have a form of their own, and so do sparse values. Safe to use
/// from several threads.
class InvocationPool
{
public:
    struct Return
    {
        InvocationPool* pool;
        void operator()(Invocation* invocation) const;
    };

    /// An invocation for its holder alone. It must not outlive the pool.
    using Lease = std::unique_ptr<Invocation, Return>;

    /// Pools that serve the same caller share a `state`.
    InvocationPool(Request request, const DeviceDescriptor& device,
                   std::shared_ptr<CarriedState> state = std::make_shared<CarriedState>());

    const Request& GetRequest() const { return m_request; }
    const DeviceDescriptor& Device() const { return m_device; }

    /// Null if the plan depends on the sizes of the data.
    std::shared_ptr<const Executable> OnlyExecutable();

    /// Checks and binds a minibatch. For sizes that it has just seen, it allocates nothing.
    Lease Bind(const Arguments& arguments);

private:
    struct Form // NOLINT(bugprone-exception-escape): as for Sizes
    {
        Sizes sizes;
        std::shared_ptr<const Executable> executable;
        std::vector<std::unique_ptr<Invocation>> idle;
    };

    void SettleInferredDimensions(const Arguments& arguments);
    Sizes SizesOf(const Arguments& arguments) const;
    Form& FormFor(const Sizes& sizes);
    Lease Lend(const Sizes& sizes, const Arguments& arguments);

    Request m_request;
    DeviceDescriptor m_device;
    std::vector<Variable> m_dataInputs;     // Those that take no gradient here, and so can stay sparse.
    std::vector<Variable> m_openInputs;     // With dimensions that only the data settles.
    std::vector<Variable> m_batchInputs;    // If the graph is tied to a minibatch size, where to find it.
    std::vector<Variable> m_sequenceInputs; // If the graph has a PastValue.
    std::shared_ptr<CarriedState> m_state;
    bool m_hasInferredDimensions = false;
    std::mutex m_mutex;
    std::list<Form> m_forms; // The most recent first.
};

/// Gives each run outside a trainer new random numbers. A reader's samples get the same ones at any rank count.
class PositionCounter
{
public:
    void Bind(Invocation& invocation, const SampleOrigin* origin);

private:
    std::mutex m_mutex;
    size_t m_next = 0;
    size_t m_readerEnd = 0;
    size_t m_readerOffset = 0;
};
} // namespace lockstep
