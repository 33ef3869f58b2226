#include "Graph/Executables.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/PrimitiveFunction.h"

#include <algorithm>
#include <utility>

namespace lockstep
{
namespace
{
Request RequestFor(const CNTK::Function& function, const Executables::Key& key)
{
    std::vector<Variable> wanted = key.outputs;
    wanted.insert(wanted.end(), key.retained.begin(), key.retained.end());
    const std::vector<Variable> graph = Dependencies(function.Outputs());
    RequireInGraph(wanted, graph);
    if (key.retained.empty())
        return {Request::Mode::Inference, {}, key.outputs, {}, {}};

    Request request{Request::Mode::Backpropagation, {}, key.outputs, key.retained, {}};
    const std::vector<Variable> reached = Dependencies(wanted);
    for (const Variable& variable : graph)
        if (!variable.IsOutput() && variable.NeedsGradient() && std::ranges::count(key.excluded, variable) == 0 &&
            (variable.IsParameter() || std::ranges::count(reached, variable) != 0))
            request.leaves.push_back(variable);
    return request;
}
} // namespace

std::shared_ptr<Invocation> Executables::Lease(const CNTK::Function& function, const Key& key)
{
    std::unique_lock lock(m_mutex);
    const auto index = static_cast<size_t>(std::ranges::find(m_entries, key, &Entry::key) - m_entries.begin());
    if (index == m_entries.size())
        m_entries.push_back({key, std::make_shared<const Executable>(RequestFor(function, key)), {}});

    Entry& entry = m_entries[index];
    if (entry.idle.empty())
        entry.idle.push_back(std::make_unique<Invocation>(entry.executable, BackendFor(key.device)));
    Invocation* invocation = entry.idle.back().release();
    entry.idle.pop_back();
    lock.unlock();

    return {invocation, [this, index](Invocation* finished) {
                finished->Release();
                const std::scoped_lock relock(m_mutex);
                m_entries[index].idle.emplace_back(finished);
            }};
}

void Executables::BindPositions(Invocation& invocation, const SampleOrigin* origin)
{
    const std::scoped_lock lock(m_mutex);
    if (!origin)
    {
        const size_t first = std::exchange(m_nextPosition, m_nextPosition + invocation.SampleCount());
        return invocation.BindPositions(first, first);
    }
    // A source that starts over moves on by a fixed stride, which ranks agree on whatever shares they have seen.
    constexpr size_t restartStride = size_t{1} << 32;
    if (origin->minibatch.begin < std::exchange(m_readerEnd, origin->minibatch.end))
        m_readerOffset = (m_readerOffset + restartStride) % (size_t{1} << 52); // Positions travel as doubles.
    invocation.BindPositions(m_readerOffset + origin->minibatch.begin, m_readerOffset, origin->positions);
}

std::vector<Variable> Sorted(std::vector<Variable> variables)
{
    std::ranges::sort(variables, {}, &Variable::Uid);
    return variables;
}

std::vector<Variable> SortedKeys(const ValueMap& values)
{
    std::vector<Variable> keys;
    for (const auto& [variable, value] : values)
        keys.push_back(variable);
    return Sorted(std::move(keys));
}

void RequireInGraph(const std::vector<Variable>& variables, const std::vector<Variable>& graph)
{
    for (const Variable& variable : variables)
        if (std::ranges::find(graph, variable) == graph.end())
            ThrowInvalidArgument("{} is not part of this graph", Describe(variable));
}
} // namespace lockstep
