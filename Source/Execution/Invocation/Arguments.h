// The two forms in which programs pass a minibatch, behind one view.
#pragma once

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/MinibatchSource.h"
#include "Tensor/SampleOrigin.h"
#include "Values/ValueLayout.h"

#include <algorithm>

namespace lockstep
{
using ValueMap = std::unordered_map<Variable, ValuePtr>;
using MinibatchMap = std::unordered_map<Variable, CNTK::MinibatchData>;

class Arguments
{
public:
    Arguments(const ValueMap& values, bool sweepEnd = false) : m_values(&values), m_sweepEnd(sweepEnd)
    {
        for (const auto& [variable, value] : values)
            Note(value);
    }

    Arguments(const MinibatchMap& streams) : m_streams(&streams)
    {
        for (const auto& [variable, stream] : streams)
        {
            m_sweepEnd = m_sweepEnd || stream.sweepEnd;
            Note(Access::Origin(stream).get());
            Note(stream.data);
        }
    }

    /// Null if the variable has no value. Among a model's few inputs, comparing is quicker than hashing.
    const CNTK::Value* Find(const Variable& variable) const
    {
        if (m_values)
        {
            const auto entry = std::ranges::find(*m_values, variable, &ValueMap::value_type::first);
            return entry == m_values->end() ? nullptr : entry->second.get();
        }
        const auto entry = std::ranges::find(*m_streams, variable, &MinibatchMap::value_type::first);
        return entry == m_streams->end() ? nullptr : entry->second.data.get();
    }

    const CNTK::Value& At(const Variable& variable) const
    {
        const CNTK::Value* value = Find(variable);
        if (!value)
            ThrowInvalidArgument("no value was given for {}, which the result depends on", Describe(variable));
        return *value;
    }

    /// Whether this is a share without samples.
    bool IsEmpty() const { return m_isEmpty; }
    bool HasNoEntries() const { return m_values ? m_values->empty() : m_streams->empty(); }
    bool HasStreams() const { return m_streams != nullptr; }
    bool IsSweepEnd() const { return m_sweepEnd; }

    /// Null unless a reader made the minibatch.
    const SampleOrigin* Origin() const { return m_origin; }

private:
    void Note(const ValuePtr& value)
    {
        if (!value)
            return;
        m_isEmpty = m_isEmpty && value->Shape().TotalSize() == 0;
        Note(Access::Origin(*value).get());
    }

    // Of several readers, all ranks must pick the same one, whatever the order of their maps.
    void Note(const SampleOrigin* origin)
    {
        if (origin && (!m_origin || origin->minibatch.begin < m_origin->minibatch.begin))
            m_origin = origin;
    }

    const ValueMap* m_values = nullptr;
    const MinibatchMap* m_streams = nullptr;
    const SampleOrigin* m_origin = nullptr;
    bool m_isEmpty = true;
    bool m_sweepEnd = false;
};
} // namespace lockstep
