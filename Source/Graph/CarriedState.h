// The last steps that each PastValue has seen, from which the next minibatch's sequences may go on.
#pragma once

#include "Graph/BoundLayouts.h"

namespace lockstep
{
/// It belongs to one function, trainer or evaluator, so that they do not disturb each other. Threads may share it.
class CarriedState
{
public:
    /// Sets the layouts of the state before and after this minibatch, and copies the former into `staging` if it is
    /// used.
    void Load(const Executable::Carry& carry, BoundLayouts& layouts, Workspace& staging);

    void Store(const Executable::Carry& carry, const SequenceLayout& layout, const Place& rows);

private:
    struct Entry
    {
        SequenceLayout layout;
        ir::Type type;
        Workspace rows;
    };

    std::mutex m_mutex;
    std::map<std::vector<const CNTK::Function*>, Entry> m_entries;
    std::vector<size_t> m_lengths;
};
} // namespace lockstep
