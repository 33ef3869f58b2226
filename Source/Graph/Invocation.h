// Runs an executable on the public API's values, one minibatch at a time.
#pragma once

#include "Graph/UserCalls.h"

namespace lockstep
{
class Invocation
{
public:
    Invocation(std::shared_ptr<const Executable> executable, const Backend& backend);
    Invocation(const Invocation&) = delete;
    Invocation& operator=(const Invocation&) = delete;

    const Executable& GetExecutable() const { return *m_executable; }
    const DeviceDescriptor& Device() const { return m_device; }
    Execution& GetExecution() { return m_execution; }

    /// Checks and binds a minibatch, which is held until the next one or Release.
    void Bind(const Arguments& arguments);
    void Release();

    /// The samples of the bound minibatch. Each sequence counts with its greatest length in any layout.
    size_t SampleCount() const;
    size_t SequenceCount() const;
    size_t Rows(const Variable& variable) const { return LayoutOf(m_executable->types.at(variable)).Rows(); }

    /// For random operators. Sequence i begins at `offset + starts[i]` or, without starts, the first begins at `offset`
    /// and the others follow it. A value without dynamic axes gets `minibatchStart`.
    void BindPositions(size_t minibatchStart, size_t offset, std::span<const size_t> starts = {});

    /// Roots that are not given have a gradient of zero.
    void BindRootGradients(const ValueMap& gradients);

    /// Where the double is that a sum of the request went to.
    Place Sum(size_t index) const { return {m_execution.Output(index), m_device}; }

    /// Throws if FetchOutputs would.
    void CheckOutputStorage(const ValueMap& outputs) const;

    /// Fills in the requested outputs that are keys of `outputs`.
    void FetchOutputs(ValueMap& outputs) const;

    /// Runs the steps after the pause, and fills in the gradients of the leaves that are keys of `gradients`.
    void RunBackward(ValueMap& gradients);

    /// Gives parameters and constants the new values that are due at `moment`. Fetch the outputs first.
    void Store(Executable::Moment moment);

private:
    struct Slot
    {
        NDArrayViewPtr held;
        Workspace staging;
        std::optional<size_t> copiedAt; // For a constant from another device, the time stamp of its copy.
    };

    const SequenceLayout& LayoutOf(const ir::Type& type) const;
    size_t GreatestLength(size_t sequence) const;
    void BindStoredValue(size_t slot);
    void BindValue(size_t slot, const CNTK::Value& value);
    void CheckStorage(const Variable& variable, const ValuePtr& destination) const;
    void Deliver(const Variable& variable, const void* packed, ValuePtr& destination) const;

    std::shared_ptr<const Executable> m_executable;
    DeviceDescriptor m_device;
    UserCalls m_userCalls;
    Execution m_execution;
    std::vector<Slot> m_slots;
    std::vector<Workspace> m_gradients;
    std::vector<SequenceLayout> m_layouts;
    std::vector<const Variable*> m_layoutSources; // The argument that set each layout; null if the graph did.
    std::vector<size_t> m_rows;
    std::vector<double> m_positions;
    SequenceLayout m_single; // Of a value without dynamic axes.
    SequenceLayout m_candidate;
};
} // namespace lockstep
