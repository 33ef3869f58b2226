#include "Graph/CarriedState.h"

namespace lockstep
{
void CarriedState::Load(const Executable::Carry& carry, BoundLayouts& layouts, Workspace& staging)
{
    const std::scoped_lock lock(m_mutex);
    const SequenceLayout& segments = layouts.Of(carry.operand);
    const Entry& entry = m_entries[carry.path];
    const bool fits = entry.type.element == carry.operand.element && entry.type.dims == carry.operand.dims;
    m_lengths.resize(segments.Sequences());
    for (size_t sequence = 0; sequence < segments.Sequences(); ++sequence)
    {
        const bool continues = segments.Continues(sequence);
        const size_t previous = segments.Predecessor(sequence);
        if (continues && (!fits || previous >= entry.layout.Sequences()))
            ThrowInvalidArgument(
                "sequence {} is marked as going on from the previous minibatch, but {} has no state for "
                "it: set its start flag, or feed its beginning first",
                sequence, carry.name);
        m_lengths[sequence] =
            std::min(carry.offset, segments.Length(sequence) + (continues ? entry.layout.Length(previous) : 0));
    }
    layouts.SetState(carry.after).AssignLengths(m_lengths);
    if (carry.before == ir::NoLayout)
        return;

    SequenceLayout& before = layouts.SetState(carry.before);
    if (segments.AnyContinues())
        before = entry.layout;
    else
        before.AssignLengths({});
    const size_t bytes = before.Rows() * carry.operand.RowBytes();
    CopyBytes({staging.Reserve(bytes + 1), staging.Device()}, {entry.rows.Data(), entry.rows.Device()}, bytes);
}

void CarriedState::Store(const Executable::Carry& carry, const SequenceLayout& layout, const Place& rows)
{
    const std::scoped_lock lock(m_mutex);
    Entry& entry = m_entries[carry.path];
    if (entry.rows.Device() != rows.device)
        entry.rows = Workspace(rows.device);
    const size_t bytes = layout.Rows() * carry.operand.RowBytes();
    CopyBytes({entry.rows.Reserve(bytes), rows.device}, rows, bytes);
    entry.layout = layout;
    entry.type = carry.operand;
}
} // namespace lockstep
