// The last steps that each PastValue has seen, from which the next minibatch's sequences may go on.
#pragma once

#include "Execution/Invocation/BoundLayouts.h"

namespace lockstep
{
/// It belongs to one function, trainer or evaluator, so that they do not disturb each other. Threads may share it.
class CarriedState
{
public:
    using Path = std::vector<const CNTK::Function*>;

    struct Steps
    {
        std::vector<size_t> lengths;
        NDArrayViewPtr rows; ///< On the host. They are packed along its last axis.
    };

    using Snapshot = std::map<Path, Steps>;

    /// Sets the layouts of the state before and after this minibatch, and copies the former into `staging` if it is
    /// used.
    void Load(const Executable::Carry& carry, BoundLayouts& layouts, Workspace& staging);

    void Store(const Executable::Carry& carry, const SequenceLayout& layout, const Place& rows);

    Snapshot Save();
    void Restore(const Snapshot& snapshot);

private:
    struct Entry
    {
        SequenceLayout layout;
        ir::Type type;
        Workspace rows;
    };

    std::mutex m_mutex;
    std::map<Path, Entry> m_entries;
    std::vector<size_t> m_lengths;
};
} // namespace lockstep
