// The layouts of one minibatch, and the inputs of a plan that follow from them.
#pragma once

#include "Execution/Executable.h"
#include "Runtime/Execution.h"

namespace lockstep
{
/// Most are known once the arguments are. Those that depend on the data become known while the plan runs.
class BoundLayouts
{
public:
    /// It only keeps `execution`, which may yet have to be constructed.
    BoundLayouts(const Executable& executable, Execution& execution, const DeviceDescriptor& device);

    std::span<const SequenceLayout> All() const { return m_layouts; }
    const SequenceLayout& Of(const ir::Type& type) const { return type.HasRows() ? m_layouts[type.layout] : m_single; }
    bool Knows(size_t layout) const { return layout == ir::NoLayout || m_isKnown[layout]; }

    /// A minibatch is bound by Forget, then Feed for each argument, then SetState for each state and each list of
    /// nonzeros, and then Finish.
    void Forget();
    void Feed(size_t layout, const Variable& argument, const SequenceLayout& lengths);
    SequenceLayout& SetState(size_t layout);
    void Finish();

    /// Throws unless a value for `variable` has the lengths of a layout that is known.
    void Require(size_t layout, const Variable& variable, const SequenceLayout& lengths) const;

    /// Makes a layout from the doubles that the plan has computed for it.
    void Derive(size_t layout, const void* data);

    size_t SequenceCount() const;

    /// Each sequence counts with its greatest length in any argument.
    size_t SampleCount() const;

    /// See Invocation::BindPositions.
    void SetPositions(size_t minibatchStart, size_t offset, std::span<const size_t> starts);

private:
    size_t GreatestLength(size_t sequence) const;
    std::string NameOf(size_t layout) const;
    void Check(size_t layout) const;
    void Publish(size_t layout);
    void BindPositionsOf(size_t layout);
    void BindValues(size_t slot);

    const Executable& m_executable;
    Execution& m_execution;
    DeviceDescriptor m_device;
    std::vector<SequenceLayout> m_layouts;
    std::vector<const Variable*> m_sources; // The argument that set each layout; null if the graph did.
    std::vector<bool> m_isKnown;
    SequenceLayout m_single;               // Of a value without dynamic axes.
    std::map<size_t, Workspace> m_staging; // By input slot.
    std::vector<double> m_values;
    std::vector<size_t> m_lengths;
    size_t m_minibatchStart = 0;
    std::vector<size_t> m_starts; // The position of each sequence.
};
} // namespace lockstep
